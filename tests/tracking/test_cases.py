"""Small simulated inputs, each shaped after a way in which a real log or job can mislead, with the right values."""

import json
import shutil
from itertools import permutations
from pathlib import Path

import pytest

import effortgate

CASES = sorted((Path(__file__).parents[1] / "fixtures" / "cases").iterdir())
JOBS = [case for case in CASES if case.name.startswith("harbor-")]
TRANSCRIPTS = [case for case in CASES if case not in JOBS]


def files_of(case):
    return sorted(path for path in (case / "input").rglob("*") if path.is_file())


def assert_its_values(case):
    sessions = {session.session_id: session.model_dump(mode="json") for session in effortgate.sessions()}
    expected = json.loads((case / "expected.json").read_text())
    assert sessions.keys() == expected.keys()
    for session_id, values in expected.items():
        assert {name: sessions[session_id][name] for name in values} == pytest.approx(values)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_case_gives_its_values(case):
    assert effortgate.import_(case / "input").refused == 0
    assert_its_values(case)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("case", TRANSCRIPTS, ids=lambda case: case.name)
def test_transcripts_give_their_values_in_either_order_and_when_logged_twice(case, backwards):
    for path in 2 * sorted((case / "input").rglob("*.jsonl"), reverse=backwards):
        if "external-import-turn" in path.read_text():
            with pytest.raises(effortgate.InputError, match="Codex did no work in it"):
                effortgate.log(transcript=path)
        else:
            effortgate.log(transcript=path)
    assert_its_values(case)


@pytest.mark.parametrize("case", JOBS, ids=lambda case: case.name)
def test_a_job_gives_its_values_as_a_folder_and_again_file_by_file(case):
    result = effortgate.import_(case / "input")
    assert (result.skipped, result.warnings) == ([], [])
    assert_its_values(case)
    for path in files_of(case):
        again = effortgate.import_(path)
        assert (again.new, again.updated, again.unchanged) == (0, 0, 1)
        effortgate.log(transcript=path)
    assert_its_values(case)


def orders():
    for case in JOBS:
        files = files_of(case)
        for number, order in enumerate(permutations(files) if len(files) <= 3 else [files, files[::-1]]):
            yield pytest.param(case, order, id=f"{case.name}-{number}")


@pytest.mark.parametrize("apart", [False, True], ids=["together", "apart"])
@pytest.mark.parametrize(("case", "order"), list(orders()))
def test_a_job_gives_its_values_whatever_order_its_files_arrive_in(case, order, apart):
    for number, path in enumerate(order):
        copy = Path(f"copy-{number}" if apart else "copy", path.relative_to(case / "input"))
        copy.parent.mkdir(parents=True, exist_ok=True)
        effortgate.import_(shutil.copy(path, copy))
    if apart:  # only their folder ties a result to the other files
        effortgate.import_(case / "input")
    assert_its_values(case)
