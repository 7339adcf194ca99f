import os
from pathlib import Path

import pytest

from effortgate.runner.checks import Check, score_in
from effortgate.runner.executor import Executor


@pytest.mark.parametrize(("line", "reward"), [("0", 0), ("1", 1), (".75", 0.75), ("5e-1", 0.5)])
def test_a_number_from_0_to_1_is_the_reward(line, reward):
    assert score_in(line)[:2] == (reward, None)


@pytest.mark.parametrize("line", ["", "75", "-0.1", "nan", "inf", "75%", "3/4", "0,75", "0_1", "score: 0.5", "True"])
def test_anything_else_gives_none_and_says_so(line):
    scored = score_in(line)
    assert scored.reward is None
    assert "only a number from 0 to 1" in scored.remark


@pytest.mark.parametrize(
    ("check", "reward", "shown"),
    [
        (Check(r"printf '1\n0.25\r\n\n'; echo 0.5 >&2; exit 1", graded=True), 0.25, "0.25"),
        (Check("echo 1; sleep 60", timeout=0.3, graded=True), None, ""),
        (Check("echo 0.5"), 1, "0.5"),
    ],
)
def test_a_score_is_the_last_line_of_standard_output_whatever_the_status(check, reward, shown, capfd):
    assert check.run(Path.cwd(), os.environ, Executor()).reward == reward
    printed = capfd.readouterr()
    assert (printed.out, shown in printed.err) == ("", True)
