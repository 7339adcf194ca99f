"""How a replay's sessions are told from those of daily work. `select` and `log` import this, so it stays light."""

from effortgate.tracking.sessions.brief import SessionBrief

ID_PREFIX = "replay-"
"""How the id of an attempt's assignment starts. A tag would not do: anyone may have used its name already."""
TASK_TAG = "task"
REPLAY_TAG = "replay"
CHECKOUT_TAG = "reached_checkout"
"""Set on an attempt that reached into the original checkout, where the solution lies."""


def is_replayed(session: SessionBrief) -> bool:
    return session.assignment is not None and session.assignment.startswith(ID_PREFIX)
