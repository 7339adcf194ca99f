"""One `replay run`, from finding or defining its replay to its readout."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from effortgate.experiments.definition import Experiment, start_event
from effortgate.experiments.drafting import ReplayDraft, check_same, define_replay, new_tasks, refuse_families
from effortgate.experiments.replay.history import History, Pause, pause_event
from effortgate.gates.replay.results import ReplayReadout
from effortgate.runner.replay.attempting import Attempter, rescue_finished_work
from effortgate.runner.replay.loop import Limits, Loop, Progress
from effortgate.runner.replay.method import Method
from effortgate.runner.tasks.task_file import read_tasks
from effortgate.runner.tasks.workshop import Workshop
from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.kept_process import Stop
from effortgate.tracking.basics.processes import noting_signals
from effortgate.tracking.basics.times import now
from effortgate.workspace.experiments import load_experiments
from effortgate.workspace.opening import Workspace
from effortgate.workspace.replays import evaluate_replay, extend_replay, has_had_verdict, load_history, load_replays


@contextmanager
def only_run_of(home: Home, name: str) -> Iterator[None]:
    """Two runs of one replay would pay for the same attempts, each within the whole budget."""
    name = values.text(name, "the experiment's name")
    lock = FileLock(home.store / "replays" / f"{digest(name)}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another `replay run` of {quoted(name)} is running; let it end first") from None
    try:
        yield
    finally:
        lock.release()


def history_to_go_on(workspace: Workspace, draft: ReplayDraft, method: Method) -> History:
    """The history of the replay that has the draft's name, or an empty one of a new replay. Nothing is stored."""
    replay = define_replay(draft, workspace.settings.aliases, now())
    if any(other.name == replay.name for other in load_experiments(workspace)):
        raise InputError(f"{quoted(replay.name)} is the name of a live experiment; use a new name")
    if stored := next((other for other in load_replays(workspace) if other.name == replay.name), None):
        check_same(stored, replay, draft)
        if stored.stopped_at:
            raise InputError(f"{quoted(stored.name)} was stopped, so going on takes a new name")
        replay = stored
    else:
        refuse_families(replay, [])
        method.check_efforts(replay, workspace.ledger.briefs())
    history = load_history(workspace, replay)
    method.check(history, draft.tasks)
    return history


def run_replay(
    workspace: Workspace,
    replay: Experiment,
    draft: ReplayDraft,
    method: Method,
    limits: Limits,
    on_progress: Callable[[Progress], None],
) -> ReplayReadout:
    """Store the replay if it is new, and run attempts until there is a reason to stop. Hold `only_run_of` meanwhile."""
    workspace.ledger.events.add(start_event(replay))
    tasks = {task.id: task for task in draft.tasks}
    rescue_finished_work(workspace.home, load_history(workspace, replay), tasks)
    if has_had_verdict(workspace, replay):  # the first verdict stands, whatever has since become of its sessions
        return evaluate_replay(workspace, replay).model_copy(update={"stopped_by": "verdict"})

    end_attempts = threading.Event()
    with noting_signals() as signals:
        stop = Stop(signals, end_attempts)
        attempter = Attempter(workspace.home, replay, tasks, method, Workshop(stop), stop)
        stopped_by = Loop(workspace, attempter, limits, end_attempts, on_progress).run()
        workspace.ledger.events.add(pause_event(replay, Pause(now(), stopped_by, limits.budget)))
    return evaluate_replay(workspace, replay)


def append_new_tasks(workspace: Workspace, replay: Experiment, task_file: Path) -> Experiment:
    """Extend a replay, unless it is running: that run has not read the new tasks."""
    path = task_file.expanduser().absolute()
    with only_run_of(workspace.home, replay.name):
        return extend_replay(workspace, replay, path, new_tasks(replay, read_tasks(path), str(path)))
