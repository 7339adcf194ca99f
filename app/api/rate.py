"""`rate`: a reward from 1 to 5, for a session that no test can judge."""

from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.lookup import find_session
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.rating import latest_session, reward_of, store_rating


def rate(
    rating: int,
    *,
    session_id: str | None = None,
    harness: str | None = None,
    category: str | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> Session:
    """Rate a session. Rating it again corrects the rating.

    Args:
        rating: From 1 to 5, which are the rewards 0 to 1.
        session_id: The session, or the start of its id. By default, the one that ended last.
        harness: Needed only where two harnesses have a session of that id.
        category: The kind of work that it was.
        sync: False leaves MLflow to a later `sync`.
        home: The home to use.

    Example:
        effortgate.rate(4, category="code")
    """
    reward = reward_of(rating)
    with open_workspace(home) as workspace:
        workspace.refuse_demo()
        if session_id:
            named_harness = canonical_harness(harness) if harness else None
            key = find_session(workspace.ledger, values.text(session_id, "session id"), named_harness).record.key
        else:
            key = latest_session(workspace)
        session = store_rating(workspace, key, reward, category)
        workspace.sync_later(sync)
    return session
