"""`trace` and `doctor`: gathering what they look at."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from effortgate.experiments.assignment import ASSIGNMENT, Assignment, is_replay_assignment, is_replayed
from effortgate.gates.diagnosis import trace as tracing
from effortgate.gates.diagnosis.doctor import Diagnosis, Problem, Symptoms, damaged, diagnose, stale_verdicts
from effortgate.hooks.settings_file import forced_effort
from effortgate.mirroring.sync import is_syncing
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.times import now, parse_time
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import canonical_harness, known_harnesses
from effortgate.tracking.ledger.damage import REPAIR, describe
from effortgate.tracking.ledger.database import connect, is_damaged
from effortgate.tracking.ledger.intake import find_session
from effortgate.tracking.mirror.databases import own_database_damage
from effortgate.workspace.damage import damaged_rows
from effortgate.workspace.experiments import all_experiments, assignments_of, evaluate, load_experiments
from effortgate.workspace.opening import SYNC_ERROR, Workspace, ledger_errors, open_workspace, syncing

HOOK_MEMORY_DAYS = 7


def trace(session_id: str, *, harness: str | None = None, home: HomeLike = None) -> tracing.Trace:
    """Say whether one session counts, step by step from the choice of its effort to its experiment.

    Args:
        session_id: The session's id, or the start of it.
        harness: Needed only where several harnesses have this id.
        home: The home to use.

    Example:
        broken = [link for link in effortgate.trace("4da8d241").links if not link.ok]
    """
    wanted_id = values.text(session_id, "session id")
    wanted_harness = canonical_harness(harness) if harness else None
    with open_workspace(home) as workspace:
        key = find_session(workspace.ledger, wanted_id, wanted_harness).record.key
        sessions = workspace.ledger.briefs(deleted=True)
        session = next(session for session in sessions if (session.harness, session.session_id) == key)
        experiments = [
            (experiment, assignments_of(workspace, experiment)) for experiment in load_experiments(workspace)
        ]
        return tracing.trace(session, sessions, experiments, workspace.settings, now())


def doctor(*, recent: int = 200, repair: bool = False, home: HomeLike = None) -> Diagnosis:
    """Find why recent sessions do not count, and check the hook, the sync with MLflow and both databases.

    Args:
        recent: How many sessions to look at.
        repair: First mend what is damaged in the ledger or the home's MLflow store. The damaged files are kept.
        home: The home to use.

    Example:
        print(effortgate.doctor().summary)
    """
    recent = values.count(values.number(recent, "--recent", 1), "--recent")
    found_home = Home.find(home)
    repairs = []
    if repair:
        from effortgate.mirroring import repairing

        repairs = repairing.repair(found_home)
    if problems := _damage_in(found_home):
        diagnosis = damaged(problems)
    else:
        with open_workspace(home) as workspace:
            diagnosis = diagnose(_symptoms(workspace, recent), workspace.settings, now())
    return diagnosis.model_copy(update={"repairs": repairs})


def _damage_in(home: Home) -> list[Problem]:
    """This reads both databases whole. It opens no workspace, which the damage may prevent."""
    reasons = []
    with ThreadPoolExecutor(1) as beside, ledger_errors(home):
        store_damage = beside.submit(own_database_damage, home, thorough=False)
        if is_damaged(home.ledger, thorough=False):
            reasons.append(f"the ledger {home.ledger} is damaged, and cannot be used")
        elif home.ledger.exists():
            with closing(connect(home.ledger)) as db:
                if damage := damaged_rows(db, thorough=False):
                    reasons.append(describe(damage))
    if cause := store_damage.result():
        reasons.append(f"the MLflow store {home.mlflow_db} is damaged ({cause})")
    return [Problem(reason=reason, fix=f"Run {REPAIR}.") for reason in reasons]


def _symptoms(workspace: Workspace, recent: int) -> Symptoms:
    """`recent` is how many sessions and assignments to look at. A replay's are left out: it says its own faults."""
    ledger = workspace.ledger
    briefs = ledger.briefs(deleted=True)
    all_sessions = [session for session in briefs if not is_replayed(session)]
    sessions = [session for session in all_sessions if not session.deleted][-recent:]
    latest = ledger.events.latest(ASSIGNMENT, recent)
    assignments = [Assignment.of(event) for event in latest if not is_replay_assignment(event.id)]
    in_use = {session.harness for session in sessions} | {assignment.harness for assignment in assignments}
    experiments = all_experiments(workspace)
    readouts = list(zip(experiments, evaluate(workspace, experiments, all_sessions, remember=False), strict=True))
    return Symptoms(
        sessions=sessions,
        assignments=assignments,
        returned={session.assignment for session in all_sessions if session.assignment},
        waiting_rewards=ledger.count_waiting_rewards(),
        readouts=[readout for experiment, readout in readouts if experiment.kind == "live"],
        forced_efforts=_forced_efforts(in_use),
        problems=[*_backlog(workspace), *_hook_failures(workspace), *stale_verdicts(readouts)],
        pending=ledger.pushed.count_pending(),
        has_replayed=len(briefs) > len(all_sessions),
    )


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
    reason = f"{plural(pending, 'session has', 'sessions have')} not been copied to MLflow"
    if error:
        reason = f"{reason}, and the last sync failed: {error}" if pending else f"the last sync failed: {error}"
    return [Problem(reason=reason, fix="Run `effortgate sync`. Nothing is lost meanwhile.")]


def _hook_failures(workspace: Workspace) -> list[Problem]:
    path = workspace.home.hook_failures
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []
    recent = []
    for line in lines:
        moment, _, message = line.partition(" ")
        with suppress(InputError):  # a line that was cut off
            if (now() - parse_time(moment)).days < HOOK_MEMORY_DAYS:
                recent.append(message)
    if not recent:
        return []
    reason = f"the hook that logs sessions failed {plural(len(recent), 'time')} this week, last with: {recent[-1]}"
    return [Problem(reason=reason, fix=f"Run `effortgate import` to catch up, then delete {path}.")]
