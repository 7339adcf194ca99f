"""Small simulated inputs, each shaped after a way in which a real client's log can mislead, with the right values."""

import json
from pathlib import Path

import pytest

import effortgate

CASES = sorted(path for path in (Path(__file__).parents[2] / "fixtures" / "cases").iterdir() if path.name < "harbor")


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_gives_its_values_in_either_order_and_when_imported_twice(case, backwards):
    for path in 2 * sorted((case / "input").rglob("*.jsonl"), reverse=backwards):
        effortgate.log(transcript=path)
    sessions = {session.session_id: session.model_dump(mode="json") for session in effortgate.sessions()}
    expected = json.loads((case / "expected.json").read_text())
    assert sessions.keys() == expected.keys()
    for session_id, values in expected.items():
        assert {name: sessions[session_id][name] for name in values} == pytest.approx(values)
