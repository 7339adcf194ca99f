"""What a replay checks before it spends."""

import pytest

from effortgate.experiments.drafting import Draft, define
from effortgate.runner.replay.method import Method
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.sessions.brief import SessionBrief
from support import at


def replay(control="high", treatment="low", **more):
    return define(Draft("trial", control, treatment, "codex", "gpt-5.5", "replay", **more), {}, at())


@pytest.mark.parametrize(
    ("mistyped", "meant"),
    [
        (replay(treatment="meduim"), "medium"),
        (replay(control="x-high"), "xhigh"),
        (replay("old", "new", vary="rules", effort="hihg"), "high"),
    ],
)
def test_a_mistyped_effort_is_refused(mistyped, meant):
    with pytest.raises(InputError, match=f"did you mean '{meant}'"):
        Method().check_names(mistyped, [])


def test_an_effort_that_may_be_meant_gets_a_warning_until_it_has_run(caplog):
    ran = SessionBrief("s", "codex", effort="xxhigh", effort_source="transcript")
    Method().check_names(replay(treatment="xxhigh"), [ran])
    assert not caplog.messages
    Method().check_names(replay(treatment="ultra"), [])
    Method(["my-agent", "{effort}"]).check_names(replay(treatment="lower"), [])
    assert [message.split()[0] for message in caplog.messages] == ["'ultra'", "'lower'"]
