"""`log` and `rate`: one session, or more about one."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from os import PathLike
from pathlib import Path

from effortgate.runner.rating import reward_of, store_rating
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, NotFoundError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import iso, minute, now
from effortgate.tracking.harnesses.excerpt import Excerpt, excerpt_of
from effortgate.tracking.harnesses.registry import canonical_harness, harness_named, known_harnesses
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.intake import find_session, in_full
from effortgate.tracking.sessions.record import SessionKey
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.opening import Workspace, open_workspace

PathArg = str | PathLike[str]
_STALE = timedelta(hours=1)
"""A session that ended longer ago than this may not be the one that its user means by "the latest"."""
_LOOKED_AT = 500


def log(
    *,
    transcript: PathArg | None = None,
    session_id: str | None = None,
    harness: str | None = None,
    model: str | None = None,
    effort: str | None = None,
    selected_effort: str | None = None,
    category: str | None = None,
    reward: float | None = None,
    journal: PathArg | None = None,
    blocked_rate: float | None = None,
    cost: float | None = None,
    status: str | None = None,
    started_at: datetime | str | None = None,
    ended_at: datetime | str | None = None,
    tags: Mapping[str, str] | None = None,
    lessons: Iterable[str] | None = None,
    assignment: str | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> Session:
    """Record a session, or add to one. It is in the ledger when this returns; MLflow follows in the background.

    Args:
        transcript: The session's transcript. What it shows beats `model` and `effort`.
        session_id: Logging an id again adds to the same session.
        harness: The program that ran the agent.
        model: The model that ran.
        effort: The effort that really ran.
        selected_effort: The effort that was asked for.
        category: The kind of work.
        reward: From 0 to 1.
        journal: A journal to grade.
        blocked_rate: From 0 to 1, for the journal's grade.
        cost: In US dollars. It overrides the transcript's cost, and the price of its tokens.
        status: `completed`, `interrupted`, `timeout` or `infra_failure`.
        started_at: A time; UTC unless it has an offset.
        ended_at: By default the transcript's end, else now.
        tags: Other dimensions, such as `{"task": "fix-login"}`.
        lessons: The lessons that were injected.
        assignment: The id that `select` returned.
        sync: False leaves MLflow to a later `sync`.
        home: The home to use.

    Example:
        effortgate.log(harness="my-agent", model="gpt-5.5", effort="low", reward=0.8)
    """
    stated = {
        "model": model or None,
        "effort": effort,
        "selected_effort": selected_effort,
        "category": category or None,
        "reward": reward,
        "blocked_rate": blocked_rate,
        "cost_usd": cost,
        "status": status or None,
        "started_at": started_at or None,
        "ended_at": ended_at or None,
        "lessons": lessons,
    }
    request = LogRequest(
        values.checked(stated, {name: value for name, value in values.tag_map(tags).items() if value != ""}),
        values.text(session_id, "session id") if session_id else None,
        canonical_harness(values.text(harness, "harness")) if harness else None,
        Path(transcript) if transcript else None,
        Path(journal) if journal else None,
    )
    if not (any(request) or assignment):
        raise InputError("there is nothing to log: give a transcript, a session id, or what ran and its reward")
    with open_workspace(home) as workspace:
        workspace.home.refuse_demo()
        if request.session_id:
            request = request._replace(session_id=in_full(workspace.ledger, request.session_id, request.harness))
        if assignment:
            from effortgate.workspace.experiments import find_assignment  # not at the top, so that `log` starts quickly

            request = request._replace(assignment=find_assignment(workspace, assignment))
        session = record_session(workspace.ledger, request)
        workspace.sync_later(sync)
    if reward is not None and not (assignment or any(request._replace(fields={}))) and len(request.fields) == 1:
        logger.warning("this made a session that has only a reward; to rate your latest one, use `effortgate rate`")
    if session.ended_at and (session.ended_at - now()).days > 0:
        logger.warning("the session ends in the future (%s); no gate counts it until then", iso(session.ended_at))
    return session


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
        workspace.home.refuse_demo()
        if session_id:
            named_harness = canonical_harness(harness) if harness else None
            key = find_session(workspace.ledger, values.text(session_id, "session id"), named_harness).record.key
        else:
            key = _latest_session(workspace)
        session = store_rating(workspace, key, reward, category)
        workspace.sync_later(sync)
    return session


def _latest_session(workspace: Workspace) -> SessionKey:
    """The session that ended last. It is refused if the user has plainly worked since, in one that is not logged."""
    key, latest = next(_recent(workspace), (None, None))
    if key is None or latest is None or latest.ended_at is None:
        raise NotFoundError("there is no session to rate; `effortgate import` reads those that your agents have logged")
    if now() - latest.ended_at > _STALE and _has_unlogged_session(workspace, latest.ended_at.timestamp()):
        raise InputError(
            f"the latest logged session ended on {minute(latest.ended_at)}, but your agent has a newer one; "
            "run `effortgate import` first, or pass --session-id"
        )
    return key


def _has_unlogged_session(workspace: Workspace, after: float) -> bool:
    from effortgate.tracking.importing.files import read_transcript  # the readers would slow every `log`

    with suppress(OSError, InputError):
        paths = [path for harness in known_harnesses() for path in harness.usual_files("*", os.environ)]
        newest = max(paths, key=os.path.getmtime, default=None)
        if newest and os.path.getmtime(newest) > after:
            key, _ = read_transcript(newest)
            return workspace.ledger.entry(key) is None
    return False


def unrated_sessions(limit: int, home: HomeLike) -> list[Session]:
    """The latest sessions that could count but for a reward, the newest first."""
    with open_workspace(home) as workspace:
        workspace.home.refuse_demo()
        recent = (session for _, session in _recent(workspace))
        return list(islice((each for each in recent if not each.rewards and each.status != "infra_failure"), limit))


def _recent(workspace: Workspace) -> Iterator[tuple[SessionKey, Session]]:
    """Sessions that have ended and in which something ran, the newest first."""
    for entry in workspace.ledger.latest_ended(now(), _LOOKED_AT):
        session = Session.model_validate_json(entry.derived)
        if not session.running and (session.model or entry.record.threads):
            yield entry.record.key, session


def excerpt_for(session: Session, home: HomeLike) -> Excerpt | None:
    """Read now from its transcript, if that can still be found. Nothing of it is stored."""
    harness = harness_named(session.harness)
    if not harness.has_transcripts:
        return None
    for path in (*harness.usual_files(glob.escape(session.session_id), os.environ), *_imported_from(session, home)):
        with suppress(OSError, InputError):
            if excerpt := excerpt_of(harness.conversation(path)):
                return excerpt
    return None


def _imported_from(session: Session, home: HomeLike) -> list[Path]:
    with open_workspace(home) as workspace:
        entry = find_session(workspace.ledger, session.session_id, session.harness)
        files = [seen for seen in workspace.ledger.files.each() if entry.id in seen.rows and seen.table is None]
    return [Path(os.fsdecode(seen.name)) for seen in files]
