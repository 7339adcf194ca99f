"""`demo`: a simulated history, put through the real pipeline in a home of its own."""

import shutil

from filelock import FileLock

from effortgate.api.lessons import lessons_report
from effortgate.experiments.definition import start_event
from effortgate.gates.guard.history import history_of
from effortgate.gates.guard.judging import Judgement, judge
from effortgate.gates.lessons.effects import LessonReport
from effortgate.gates.readout.results import Readout
from effortgate.mirroring.sync import sync_in
from effortgate.simulation.history import HARNESS, SimulatedHistory
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home, HomeLike, data_folder
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import now
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.importing.batch import ImportResult, Progress, import_into
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.sessions.record import SessionKey
from effortgate.workspace.experiments import evaluate, load_experiments
from effortgate.workspace.guarding import finished_sessions, store_judgements
from effortgate.workspace.opening import Workspace, open_workspace, syncing


class Demo(Result):
    simulated: bool = True
    home: str
    imported: ImportResult
    gates: list[Readout]
    lessons: list[LessonReport]
    gaming_session: str
    checkpoints: list[Judgement]
    """Those of the session that games them."""


def demo(*, seed: int = 1, sync: bool = True, progress: Progress | None = None, home: HomeLike = None) -> Demo:
    """Build the demo afresh: in `home` if that is empty or a demo already, else in a data folder of its own.

    `EFFORTGATE_HOME` and `MLFLOW_TRACKING_URI` are ignored, so simulated sessions never meet real ones.
    """
    target = Home(home or data_folder("effortgate-demo"))
    seed = values.count(seed, "--seed")
    _clear(target)
    history = SimulatedHistory(target.store / "simulated", now().replace(microsecond=0), seed)
    with open_workspace(target.folder) as workspace:
        files = [history.folder / name for name in ("transcripts", "results.csv", "journals")]
        imported = import_into(workspace.ledger, files, Options(), progress=progress)
        with workspace.ledger.transaction():
            for experiment in history.experiments:
                workspace.ledger.events.add(start_event(experiment))
            for assignment, session_id in history.assignments:
                workspace.ledger.events.add(assignment.event())
                record_session(workspace.ledger, LogRequest({}, session_id, HARNESS, assignment=assignment))
            judged = {session_id: _guard(workspace, history, session_id) for session_id in history.checkpoints}
        gates = evaluate(workspace, load_experiments(workspace))
        if sync and syncing():
            sync_in(workspace, progress=progress)
    gaming, checkpoints = judged.popitem()
    lessons = lessons_report(home=target.folder)
    return Demo(
        home=str(target.folder),
        imported=imported,
        gates=gates,
        lessons=lessons,
        gaming_session=gaming,
        checkpoints=checkpoints,
    )


def _clear(home: Home) -> None:
    if not home.simulated and any(
        path.exists() for path in (home.settings, home.ledger, home.mlflow_db, home.artifacts)
    ):
        raise InputError(
            "is a real home, and the demo never mixes with one; name an empty folder, or none", home.folder
        )
    home.store.mkdir(parents=True, exist_ok=True)
    home.demo_marker.write_text("Every session in this store is simulated, by `effortgate demo`.\n")
    with FileLock(home.sync_lock):
        for folder in (home.store / "simulated", home.artifacts):
            shutil.rmtree(folder, ignore_errors=True)
        for database in (home.ledger, home.mlflow_db):
            for suffix in ("", "-wal", "-shm", "-journal"):
                database.with_name(database.name + suffix).unlink(missing_ok=True)


def _guard(workspace: Workspace, history: SimulatedHistory, session_id: str) -> list[Judgement]:
    policy, points = workspace.settings.guard, history.checkpoints[session_id]
    known = history_of(finished_sessions(workspace), points[0]["kind"], policy)
    chain: list[Judgement] = []
    for point in points:
        chain.append(judge(point, policy, chain, known))
    store_judgements(workspace, SessionKey(HARNESS, session_id), chain)
    return chain
