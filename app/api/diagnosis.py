"""`trace` and `doctor`."""

import time

from effortgate.experiments.assignment import ASSIGNMENT, Assignment
from effortgate.gates.diagnosis import trace as tracing
from effortgate.gates.diagnosis.doctor import Diagnosis, Problem, Symptoms, diagnose
from effortgate.hooks.settings_file import forced_effort
from effortgate.mirroring.sync import is_syncing
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.times import now, parse_time
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import canonical_harness, known_harnesses
from effortgate.tracking.ledger.lookup import find_session
from effortgate.workspace.experiments import assignments_of, evaluate, load_experiments
from effortgate.workspace.opening import SYNC_ERROR, Workspace, open_workspace, syncing

HOOK_MEMORY_DAYS = 7


def trace(session_id: str, *, harness: str | None = None, home: HomeLike = None) -> tracing.Trace:
    """Follow one session from its selection to its experiment. The start of an id is enough."""
    with open_workspace(home) as workspace:
        key = find_session(
            workspace.ledger, values.text(session_id, "session id"), harness and canonical_harness(harness)
        ).record.key
        rows = workspace.ledger.briefs(deleted=True)
        session = next(row for row in rows if (row.harness, row.session_id) == key)
        experiments = [
            (experiment, assignments_of(workspace, experiment)) for experiment in load_experiments(workspace)
        ]
        return tracing.trace(session, rows, experiments, workspace.settings, now())


def doctor(*, recent: int = 200, home: HomeLike = None) -> Diagnosis:
    """Check the six links over the most recent sessions, and the hook and the mirror beside them."""
    recent = values.count(values.number(recent, "--recent", 1), "--recent")
    with open_workspace(home) as workspace:
        every = workspace.ledger.briefs(deleted=True)
        rows = [row for row in every if not row.deleted][-recent:]
        assignments = [Assignment.of(event) for event in workspace.ledger.events.latest(ASSIGNMENT, recent)]
        in_use = {session.harness for session in rows} | {assignment.harness for assignment in assignments}
        symptoms = Symptoms(
            rows=rows,
            assignments=assignments,
            returned={row.assignment for row in every if row.assignment},
            waiting_rewards=workspace.ledger.count_waiting_rewards(),
            readouts=evaluate(workspace, load_experiments(workspace), every, remember=False),
            forced_efforts=_forced_efforts(in_use),
            problems=[*_backlog(workspace), *_hook_failures(workspace)],
            pending=workspace.ledger.pushed.count_pending(),
        )
        return diagnose(symptoms, workspace.settings, now())


def _forced_efforts(in_use: set[str]) -> dict[str, str]:
    """Before any harness has been used, all are looked at."""
    harnesses = [harness for harness in known_harnesses() if harness.name in in_use or not in_use]
    return {harness.name: effort for harness in harnesses if (effort := forced_effort(harness))}


def _backlog(workspace: Workspace) -> list[Problem]:
    error = workspace.ledger.meta(SYNC_ERROR)
    if not error and workspace.ledger.pushed.count_pending() and syncing():
        time.sleep(1.5)  # the sync of a session just logged may be starting
    # Looking at the lock takes it for an instant, which could turn away a sync that is just starting; hence the wait.
    pending = workspace.ledger.pushed.count_pending()
    if not error and (not pending or is_syncing(workspace)):
        return []
    reason = f"there is a sync backlog of {plural(pending, 'session')}" + (f": {error}" if error else "")
    return [Problem(reason=reason, fix="Run `effortgate sync`.")]


def _hook_failures(workspace: Workspace) -> list[Problem]:
    path = workspace.home.hook_failures
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []
    entries = [line.partition(" ") for line in lines if line[:2] == "20"]
    recent = [text for at, _, text in entries if (now() - parse_time(at[:19])).days < HOOK_MEMORY_DAYS]
    if not recent:
        return []
    reason = f"the hook failed {plural(len(recent), 'time')} this week, last with: {recent[-1]}"
    return [Problem(reason=reason, fix=f"Run `effortgate import` to catch up, then delete {path}.")]
