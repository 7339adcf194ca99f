"""Rating a home's sessions from 1 to 5."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, NotFoundError
from effortgate.tracking.basics.times import minute, now
from effortgate.tracking.harnesses.excerpt import Excerpt, excerpt_of
from effortgate.tracking.harnesses.registry import harness_named, known_harnesses
from effortgate.tracking.importing.files import read_transcript
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.sessions.record import SessionKey
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.launches import key_of
from effortgate.workspace.opening import Workspace

LOWEST, HIGHEST = 1, 5
_STALE = timedelta(hours=1)
"""A session that ended longer ago than this may not be the one that its user means by "the latest"."""
_LOOKED_AT = 500


def reward_of(rating: object) -> float:
    """Ratings 1 to 5 are the rewards 0, 0.25, 0.5, 0.75 and 1."""
    whole = values.count(values.number(rating, "the rating", LOWEST, HIGHEST), "the rating")
    return (whole - LOWEST) / (HIGHEST - LOWEST)


def store_rating(workspace: Workspace, key: SessionKey, reward: float, category: str | None) -> Session:
    fields = values.checked({"reward": reward, "category": category or None})
    return record_session(workspace.ledger, LogRequest(fields, key.session_id, key.harness))


def latest_session(workspace: Workspace) -> SessionKey:
    """The session that ended last. It is refused if the user has plainly worked since, in one that is not logged."""
    latest = next(_recent(workspace), None)
    if latest is None or latest.ended_at is None:
        raise NotFoundError("there is no session to rate; `effortgate import` reads those that your agents have logged")
    if now() - latest.ended_at > _STALE and _has_unlogged_session(workspace, latest.ended_at.timestamp()):
        raise InputError(
            f"the latest logged session ended on {minute(latest.ended_at)}, but your agent has a newer one; "
            "run `effortgate import` first, or pass --session-id"
        )
    return key_of(latest)


def unrated_sessions(workspace: Workspace, limit: int) -> list[Session]:
    """The latest sessions that could count but for a reward, the newest first."""
    unrated = (session for session in _recent(workspace) if not session.rewards and session.status != "infra_failure")
    return list(islice(unrated, limit))


def excerpt_for(workspace: Workspace, session: Session) -> Excerpt | None:
    """Read now from its transcript, if that can still be found. Nothing of it is stored."""
    reader = harness_named(session.harness).reader
    if reader is None:
        return None
    for path in (*reader.usual_files(glob.escape(session.session_id), os.environ), *_imported_from(workspace, session)):
        with suppress(OSError, InputError):
            if excerpt := excerpt_of(path, reader.words_in):
                return excerpt
    return None


def _recent(workspace: Workspace) -> Iterator[Session]:
    """Sessions that have ended and in which something ran, the newest first."""
    for entry in workspace.ledger.latest_ended(now(), _LOOKED_AT):
        session = Session.model_validate_json(entry.derived)
        if not session.running and (session.model or entry.record.threads):
            yield session


def _imported_from(workspace: Workspace, session: Session) -> list[Path]:
    entry = workspace.ledger.entry(key_of(session))
    files = [seen for seen in workspace.ledger.files.each() if entry and entry.id in seen.rows and seen.table is None]
    return [Path(os.fsdecode(seen.name)) for seen in files]


def _has_unlogged_session(workspace: Workspace, after: float) -> bool:
    readers = [harness.reader for harness in known_harnesses() if harness.reader]
    with suppress(OSError, InputError):
        paths = [path for reader in readers for path in reader.usual_files("*", os.environ)]
        newest = max(paths, key=os.path.getmtime, default=None)
        if newest and os.path.getmtime(newest) > after:
            key, _ = read_transcript(newest)
            return workspace.ledger.entry(key) is None
    return False
