"""`log`: one session, or more about one."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    pass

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
    """Record a session, or add to one. It is in the ledger when this returns; MLflow follows in the background."""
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
    report = LogRequest(
        values.checked(stated, {name: value for name, value in values.tag_map(tags).items() if value != ""}),
        values.text(session_id, "session id") if session_id else None,
        canonical_harness(values.text(harness, "harness")) if harness else None,
        Path(transcript) if transcript else None,
        Path(journal) if journal else None,
    )
    if not (any(report) or assignment):
        raise InputError("there is nothing to log: give a transcript, a session id, or what ran and its reward")
    with open_workspace(home) as workspace:
        workspace.refuse_demo()
        if report.session_id:
            report = report._replace(session_id=in_full(workspace.ledger, report.session_id, report.harness))
        if assignment:
            report = report._replace(assignment=find_assignment(workspace, assignment))
        session = record_session(workspace.ledger, report)
        workspace.sync_later(sync)
    if session.ended_at and (session.ended_at - now()).days > 0:
        logger.warning("the session ends in the future (%s); no gate counts it until then", iso(session.ended_at))
    return session
