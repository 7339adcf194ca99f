"""The demo's replay: a generated repository and a simulated agent, through the real mining, work folders and loop."""

import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from effortgate.experiments.drafting import DEFAULT_CATEGORY, Draft, ReplayDraft
from effortgate.experiments.replay.tasks import TESTS, Task
from effortgate.runner.replay.loop import Limits
from effortgate.runner.replay.method import Method
from effortgate.runner.replay.running import history_to_go_on, run_replay
from effortgate.runner.tasks.errors import TaskError
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.history import commits_with_tests
from effortgate.runner.tasks.mining import mine, pattern_task
from effortgate.runner.tasks.task_file import write_tasks
from effortgate.runner.tasks.workshop import Workshop
from effortgate.simulation import agent
from effortgate.simulation.bill import MODEL
from effortgate.simulation.repository import generate_repository
from effortgate.simulation.work import HARNESS
from effortgate.tracking.basics.home import Home
from effortgate.tracking.importing.batch import Progress
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.replays import replay_folder

NAME = "replay-low"
JOBS = 3
LIMITS = Limits(budget=50, jobs=JOBS)


def simulate_replay(home: Home, folder: Path, seed: int, progress: Progress) -> None:
    """Give a demo home, which has no ledger yet, one that holds a finished replay. Its files go into `folder`."""
    task_file, transcripts = folder / "tasks.toml", folder / "transcripts"
    tasks = _mined_tasks(folder / "textkit", progress)
    write_tasks(task_file, tasks)
    transcripts.mkdir()

    experiment = Draft(
        name=NAME, control="high", treatments="low", harness=HARNESS, models=[MODEL], categories=DEFAULT_CATEGORY
    )
    draft = ReplayDraft(experiment, str(task_file), tasks, seed=seed, has_own_command=True)
    method = Method([sys.executable, "-P", "-m", agent.__name__, str(transcripts), str(seed), "{prompt}"])
    tasks_shown = 0

    def show(done: int) -> None:
        nonlocal tasks_shown
        if done > tasks_shown:
            progress("Replaying simulated tasks", done - tasks_shown, len(tasks))
            tasks_shown = done

    # No agent may be launched in a demo home, so the replay runs in one of its own, and hands over what it stored.
    own_home = Home(folder / "home")
    with open_workspace(own_home.folder) as workspace:
        replay = history_to_go_on(workspace, draft, method).replay
        readout = run_replay(workspace, replay, draft, method, LIMITS, lambda now: show(len(now.standings[0].pairs)))
    if readout.stopped_by == "signal":
        raise KeyboardInterrupt
    for file in own_home.store.glob(f"{own_home.ledger.name}*"):  # with any journal that SQLite has left
        file.rename(home.store / file.name)
    replay_folder(own_home, replay).parent.rename(replay_folder(home, replay).parent)
    shutil.rmtree(own_home.folder)


def _mined_tasks(repository: Path, progress: Progress) -> list[Task]:
    generate_repository(repository)
    commits = list(commits_with_tests(Git(repository)))
    pattern = pattern_task(repository, {"check": f"PYTHONPATH=. {shlex.quote(sys.executable)} -S {TESTS}"})
    workshop = Workshop()
    tasks = []
    with ThreadPoolExecutor(JOBS) as pool:
        for outcome in pool.map(lambda commit: next(mine([commit], pattern, [], workshop)), commits):
            if not isinstance(outcome, Task):
                raise TaskError(f"a generated commit made no task ({outcome.reason}): {outcome.output}")
            tasks.append(outcome)
            progress("Mining a simulated repository", 1, len(commits))
    return tasks
