"""Reading a search of several pages while others write."""

import pytest
from mlflow.entities import ViewType

from effortgate.tracking.mirror import paging


@pytest.mark.parametrize("starts", [range(7), [0, 1, 1, 1, 1, 1, 2], [5] * 7], ids=["apart", "some at once", "at once"])
def test_a_run_that_leaves_the_search_makes_no_other_be_skipped(mlflow, monkeypatch, starts):
    monkeypatch.setattr(paging, "PAGE", 2)
    experiment = mlflow.create_experiment("busy")
    made = [mlflow.create_run(experiment, 1000 + start, {"batch": "1"}).info.run_id for start in starts]
    found = []
    for page in paging.run_pages(mlflow, experiment, ViewType.ALL, "tags.batch = '1'"):
        found += [run.info.run_id for run in page]
        for run in page[:1]:
            mlflow.set_tag(run.info.run_id, "batch", "2")
    assert sorted(found) == sorted(made)
