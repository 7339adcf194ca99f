"""`trace` and `doctor`."""

from effortgate.gates.diagnosis import trace as tracing
from effortgate.gates.diagnosis.doctor import Diagnosis, damaged, diagnose
from effortgate.mirroring.sync import is_syncing
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.times import now
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.lookup import find_session
from effortgate.workspace.experiments import assignments_of, load_experiments
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.symptoms import find_damage, gather_symptoms


def trace(session_id: str, *, harness: str | None = None, home: HomeLike = None) -> tracing.Trace:
    """Follow one session from its selection to its experiment.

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
    """Check the six links over the most recent sessions, and the hook, the mirror and both databases.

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
    if problems := find_damage(found_home):
        diagnosis = damaged(problems)
    else:
        with open_workspace(home) as workspace:
            diagnosis = diagnose(gather_symptoms(workspace, recent, is_syncing), workspace.settings, now())
    return diagnosis.model_copy(update={"repairs": repairs})
