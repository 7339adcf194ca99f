"""The cut: the end of the work that a session's reward is about.

A session may be resumed after it was rewarded. Readouts and routing then use the turns that had begun by the cut, so
that later work cannot rewrite an experiment. Costs and totals cover everything.

The cut is the end time that `run` or `log` states, or else the first end of the session that is seen after its reward.
"""

from datetime import UTC, datetime

from effortgate.tracking.basics.rewards import REWARD_FIELDS
from effortgate.tracking.basics.times import iso
from effortgate.tracking.sessions.record import GRADING, Record, Thread, first_wins

_ENDING_FIELDS = [field for source, field in REWARD_FIELDS.items() if source != "checkpoints"]
_REWARD_CLAIMS = [
    GRADING,
    *(f"{origin}.{field}" for origin in ("user", "table", "regrade") for field in _ENDING_FIELDS),
]


def rewarded_at(record: Record) -> datetime | None:
    """When the session was first given a reward, other than by a checkpoint. While `run` goes on, none counts."""
    if record.guard.get("running"):
        return None
    stamps = [record.claims[name][1] for name in _REWARD_CLAIMS if name in record.claims]
    return datetime.fromtimestamp(max(0, min(stamps)) / 1e6, UTC) if stamps else None


def claim_cut(record: Record, at: datetime) -> None:
    """Cut a session. The first cut stands."""
    record.claim("fill", {"cut_at": iso(at)}, first_wins())


def cut_if_finished(record: Record) -> None:
    """For a session whose transcript has just been read: cut it at its end, if it has a reward or a stated end."""
    if record.cut_at or not record.claims:
        return
    if "ended_at" not in record.user and rewarded_at(record) is None:
        return
    ends = [thread.ended_at for thread in record.threads.values() if thread.main and thread.ended_at]
    if ends:
        claim_cut(record, max(map(datetime.fromisoformat, ends)))


def threads_at_cut(threads: list[Thread]) -> list[Thread] | None:
    """A session's threads as they were at its cut, or None if it has not gone on since."""
    ends = [thread.at_cut.ended_at for thread in threads if thread.main and thread.at_cut and thread.at_cut.ended_at]
    if not ends:
        return None
    cut = max(map(datetime.fromisoformat, ends))
    begun = [thread for thread in threads if thread.main or not began_after(thread, cut)]
    return [thread.at_cut or thread for thread in begun]


def began_after(thread: Thread, moment: datetime) -> bool:
    return thread.started_at is not None and datetime.fromisoformat(thread.started_at) > moment
