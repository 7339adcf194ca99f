"""Results that are saved one arm to a file."""

import gzip
import json

import pandas
import pytest

import effortgate
from support import write


def rows(passing):
    return [{"task": task, "passed": task < passing} for task in range(40)]


def test_the_files_can_be_the_arms():
    paths = [write("old.jsonl", rows(36)), write("new.jsonl", rows(16))]
    assert "--vary file" in effortgate.compare(paths).next_step
    (cell,) = effortgate.compare(paths, vary="file", control="old.jsonl").cells
    assert (cell.treatment, cell.n_tasks, cell.difference) == ("new.jsonl", 40, pytest.approx(-0.5))


def test_each_file_may_state_its_arm_in_its_settings():
    for effort, passing in (("high", 36), ("low", 16)):
        document = {"judge": {"model": "j"}, "config": {"model": "m", "effort": effort}, "results": rows(passing)}
        write(f"runs/{effort}.json", json.dumps(document))
    (cell,) = effortgate.compare("runs").cells
    assert (cell.model, cell.treatment, cell.difference) == ("m", "low", pytest.approx(-0.5))


def test_numbered_tasks_pair_however_each_file_stored_them():
    high = write("high.parquet.gz", gzip.compress(pandas.DataFrame(rows(36)).assign(effort="high").to_parquet()))
    low = write("low.csv", pandas.DataFrame(rows(16)).assign(effort="low").astype({"task": float}).to_csv())
    assert effortgate.compare([high, low]).cells[0].n_tasks == 40
