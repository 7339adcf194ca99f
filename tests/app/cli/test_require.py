"""`--require no-worse` turns verdicts into an exit status."""

import pytest
from click.testing import CliRunner

from effortgate.cli.root import root
from support import at, history, start

GOOD, BAD = [0.75, 0.85] * 12, [0.2, 0.3] * 12


def status(command):
    return CliRunner().invoke(root, command, catch_exceptions=False).exit_code


@pytest.mark.parametrize(
    ("rewards", "usual", "required"),
    [
        ({"medium": GOOD, "low": [1] * 24}, 0, 0),
        ({"medium": GOOD, "low": BAD}, 0, 4),
        ({"medium": GOOD, "low": [1, 1, 0] * 8}, 3, 3),
        ({"medium": BAD, "low": [1, 1, 0] * 8}, 3, 4),
    ],
)
def test_every_comparison_must_pass(rewards, usual, required):
    history({"high": GOOD} | rewards)
    start(since=at(), margin=0.4, treatments=list(rewards))
    for command in ("gate trial", "compare history.csv --margin 0.3 --json"):
        assert (status(command), status(f"{command} --require no-worse")) == (usual, required)
    assert (status("gate"), status("gate --require no-worse")) == (0, required)


def test_no_verdict_and_a_stale_one_do_not_pass():
    assert status("gate --require no-worse") == 3
    start(since=at(), margin=0.4)
    assert (status("gate trial"), status("gate trial --require no-worse")) == (5, 3)
    history({"high": GOOD, "medium": GOOD})
    assert status("gate trial --require no-worse") == 0
    history({"medium": BAD * 2}, start=100, name="later.csv")
    assert (status("gate trial"), status("gate trial --require no-worse")) == (0, 3)
