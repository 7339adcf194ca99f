"""When a session started and ended, from whichever of the two and its duration are known."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TypedDict

from effortgate.tracking.sessions.claims import Filled, Stated
from effortgate.tracking.sessions.usage import Thread


class Timing(TypedDict):
    """These fields of `Session`."""

    started_at: datetime | None
    ended_at: datetime | None
    duration_s: float | None


def timing_of(stated: Stated, filled: Filled, threads: list[Thread]) -> Timing:
    """A stated time beats the transcript's."""
    started = _parsed(stated.get("started_at"))
    ended = _parsed(stated.get("ended_at"))
    duration = stated.get("duration_s")
    if threads:
        own_threads = [thread for thread in threads if thread.main] or threads
        started = started or min(_all_parsed(thread.started_at for thread in own_threads), default=None)
        ended = ended or last_end(threads)

    if ended is None and started and duration is not None:
        ended = started + timedelta(seconds=duration)
    elif ended is None:
        ended = _parsed(filled.get("ended_at")) or started
    elif started and started <= ended and duration is None:
        duration = (ended - started).total_seconds()
    if ended and (started is None or started > ended):
        started = None if duration is None else ended - timedelta(seconds=duration)
    return {"started_at": started, "ended_at": ended, "duration_s": duration}


def last_end(threads: list[Thread]) -> datetime | None:
    return max(_all_parsed(thread.ended_at for thread in threads), default=None)


def _parsed(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _all_parsed(texts: Iterable[str | None]) -> list[datetime]:
    return [datetime.fromisoformat(text) for text in texts if text]
