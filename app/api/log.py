"""`log`: one session, or more about one."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from os import PathLike
from pathlib import Path

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import iso, now
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.lookup import in_full
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.assignments import find_assignment
from effortgate.workspace.opening import open_workspace

PathArg = str | PathLike[str]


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
        workspace.refuse_demo()
        if request.session_id:
            request = request._replace(session_id=in_full(workspace.ledger, request.session_id, request.harness))
        if assignment:
            request = request._replace(assignment=find_assignment(workspace, assignment))
        session = record_session(workspace.ledger, request)
        workspace.sync_later(sync)
    if reward is not None and not (assignment or any(request._replace(fields={}))) and len(request.fields) == 1:
        logger.warning("this made a session that has only a reward; to rate your latest one, use `effortgate rate`")
    if session.ended_at and (session.ended_at - now()).days > 0:
        logger.warning("the session ends in the future (%s); no gate counts it until then", iso(session.ended_at))
    return session
