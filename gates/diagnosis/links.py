"""The six links from a selection to an experiment's clock. A session counts only if all of them hold."""

from effortgate.tracking.basics.result import Result

LINKS = {
    "selected": "the configuration was selected",
    "recorded": "the actual one was recorded",
    "graded": "the outcome was graded",
    "learned": "both reached the learner together",
    "arm_changed": "the qualified arm changed",
    "clock_started": "the experiment's clock started",
}


class Link(Result):
    link: str
    ok: bool
    reason: str
    applies: bool = True
    """False where there is nothing to check, which is not a fault."""
    fix: str | None = None
    passed: int | None = None
    """In `doctor`: the recent sessions that got this far."""
