"""Putting simulated work through the real pipeline, in a home of its own."""

import shutil

from filelock import FileLock

from effortgate.experiments.definition import start_event
from effortgate.gates.guard import Judgement, history_of, judge
from effortgate.gates.lessons.effects import LessonReport
from effortgate.gates.verdict.results import Readout, ReplayReadout
from effortgate.runner.tasks.git import TaskError
from effortgate.simulation.replay import simulate_replay
from effortgate.simulation.search import simulate_search
from effortgate.simulation.work import HARNESS, SimulatedWork
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import now
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.importing.batch import ImportResult, Progress, import_into
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.sessions.record import SessionKey
from effortgate.workspace.experiments import evaluate, load_experiments
from effortgate.workspace.guard import finished_sessions, store_judgements
from effortgate.workspace.lessons import library_of, report_in
from effortgate.workspace.opening import Workspace, open_workspace
from effortgate.workspace.replays import evaluate_replay, load_replays

_FOLDER = "simulated"


class Demo(Result):
    """What the pipeline made of the simulated work."""

    simulated: bool = True
    home: str
    imported: ImportResult
    gates: list[Readout]
    lessons: list[LessonReport]
    gaming_session: str
    checkpoints: list[Judgement]
    """Those of the session that games them."""
    replay: ReplayReadout | None
    """Of a generated repository, by a simulated agent. Null where that cannot run, as without git."""
    search: ReplayReadout
    """What `tune` would find, from simulated attempts."""


def build_demo(home: Home, seed: int, progress: Progress | None) -> Demo:
    """Replace what an empty or demo home holds with freshly simulated work."""
    _clear(home)
    _replay_if_possible(home, seed, progress)
    work = SimulatedWork(home.store / _FOLDER, now().replace(microsecond=0), seed)
    with open_workspace(home.folder) as workspace:
        files = [work.folder / name for name in ("transcripts", "results.csv", "journals")]
        imported = import_into(workspace.ledger, files, Options(), progress=progress)
        with workspace.ledger.transaction():
            _store_experiments(workspace, work)
            search = simulate_search(workspace.ledger, work.now, seed)
            judgements = {session_id: _guard(workspace, work, session_id) for session_id in work.checkpoints}
        library = library_of(workspace, None, required=False)
        replays = [replay for replay in load_replays(workspace) if replay.id != search.id]
        return Demo(
            home=str(home.folder),
            imported=imported,
            gates=evaluate(workspace, load_experiments(workspace)),
            lessons=report_in(workspace, workspace.ledger.briefs(), library),
            gaming_session=work.gaming_session,
            checkpoints=judgements[work.gaming_session],
            replay=next((evaluate_replay(workspace, replay) for replay in replays), None),
            search=evaluate_replay(workspace, search),
        )


def _clear(home: Home) -> None:
    in_use = any(path.exists() for path in (home.settings, home.ledger, home.mlflow_db, home.artifacts))
    if in_use and not home.simulated:
        raise InputError(
            "is a real home, and the demo never mixes with one; name an empty folder, or none", home.folder
        )
    home.store.mkdir(parents=True, exist_ok=True)
    home.demo_marker.write_text("Every session in this store is simulated, by `effortgate demo`.\n")
    with FileLock(home.sync_lock):
        for folder in (home.store / _FOLDER, home.store / "replays", home.artifacts):
            shutil.rmtree(folder, ignore_errors=True)
        for database in (home.ledger, home.mlflow_db):
            for suffix in ("", "-wal", "-shm", "-journal"):
                database.with_name(database.name + suffix).unlink(missing_ok=True)


def _replay_if_possible(home: Home, seed: int, progress: Progress | None) -> None:
    """The rest of the demo needs neither git nor a place for work folders, so it goes on without them."""
    try:
        simulate_replay(home, home.store / _FOLDER / "replay", seed, progress or (lambda *_: None))
    except (TaskError, OSError) as error:
        logger.warning("the demo goes without its replay: %s", error)


def _store_experiments(workspace: Workspace, work: SimulatedWork) -> None:
    for experiment in work.experiments:
        workspace.ledger.events.add(start_event(experiment))
    for assignment, session_id in work.assignments:
        workspace.ledger.events.add(assignment.event())
        record_session(workspace.ledger, LogRequest({}, session_id, HARNESS, assignment=assignment))


def _guard(workspace: Workspace, work: SimulatedWork, session_id: str) -> list[Judgement]:
    """Judge one session's checkpoints, and store the judgements."""
    policy = workspace.settings.guard
    checkpoints = work.checkpoints[session_id]
    history = history_of(finished_sessions(workspace), checkpoints[0]["kind"], policy)
    chain: list[Judgement] = []
    for checkpoint in checkpoints:
        chain.append(judge(checkpoint, policy, chain, history))
    store_judgements(workspace, SessionKey(HARNESS, session_id), chain)
    return chain
