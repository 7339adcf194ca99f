"""What runs on a Dask worker: the proof that it is fit, the steps of an attempt, and the end of its agents.

A worker serves a command as a `Member`, and only while it hears from it. Each attempt is recorded as it would be
anywhere, in a home of its own. That stays until the command has stored it, so a crash on either side loses little.
"""

import asyncio
import hashlib
import json
import logging
import os
import pickle
import shlex
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomli_w
from distributed import Worker
from filelock import FileLock
from msgspec.structs import replace

import effortgate
from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.schedule import Purse, costs_of
from effortgate.experiments.replay.tasks import CHECKOUT, Task
from effortgate.runner.cluster import checkouts
from effortgate.runner.cluster.returns import Returned, gather
from effortgate.runner.executor import Executor
from effortgate.runner.replay.method import Method
from effortgate.runner.replay.recording import Failure, WorkOrder, do_work, rescue_finished_work
from effortgate.runner.sandbox.clients import own_files
from effortgate.runner.sandbox.executor import executor_for
from effortgate.runner.tasks.commits import commit_at
from effortgate.runner.tasks.folders import (
    cluster_root,
    ignored_files,
    remove_abandoned,
    run_shell,
    scratch_folder,
    work_root,
)
from effortgate.runner.tasks.git import Change, Git, TaskError
from effortgate.runner.tasks.grading import Graded, Standard, grade
from effortgate.runner.tasks.verifying import verify
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import EffortgateError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now
from effortgate.tracking.harnesses.registry import known_harnesses
from effortgate.tracking.sessions.settings import Settings
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.replays import load_history

ORDERS, REPORTS = "effortgate-orders", "effortgate-reports"
"""Dask's topics: for all workers from a command, and for it from each."""
PULSE_SECONDS = 1.0
LEASE_SECONDS = 20.0
"""After this long without an order, a worker ends its agents."""
_KEPT_SECONDS = 30 * 86400

_members: dict[str, "Member"] = {}
"""By their tokens. They live in memory, so a worker that was restarted performs nothing that was meant for the last."""
_joining = threading.Lock()


class NotAMember(EffortgateError):
    """The worker no longer serves the command, or Dask has sent it a step for the second time."""


class Terms(NamedTuple):
    """What a worker must be able to do."""

    replay: Experiment
    tasks: Sequence[Task]
    method: Method
    sandbox: bool
    allow: Sequence[Path]
    home: Home
    """The command's, which is hidden if this machine has it."""
    host: str


class Answer(NamedTuple):
    value: Any
    error: Exception | None
    warnings: list[str]


@cache
def version() -> str:
    """With a digest of the code, as two builds of one version may grade differently."""
    top = Path(effortgate.__file__).parent
    files = [Path(parent, name) for parent, _, names in os.walk(top, followlinks=True) for name in names]
    code = b"".join(file.read_bytes() for file in sorted(files) if file.suffix == ".py")
    return f"{metadata.version('effortgate')} ({hashlib.sha256(code).hexdigest()[:8]})"


def private_places() -> set[str]:
    """Where this process's user may have a solution. Another worker on the same host must hide them too."""
    clients = [files.folder for files in own_files(known_harnesses(), os.environ)]
    return {str(path.resolve()) for path in (cluster_root(), work_root(), *clients)}


def _places_of_dask(worker: Worker) -> list[Path]:
    """With a key, an agent could have the cluster run code outside the sandbox."""
    files = [worker.security.get_tls_config_for_role(role) for role in ("worker", "client", "scheduler")]
    keys = [of_role["key"] or of_role["cert"] for of_role in files]
    return [Path(path).resolve() for path in (worker.local_directory, *keys) if path and "\n" not in path]


async def join(its_version: str, token: str, terms: bytes, dask_worker: Worker) -> tuple[str, float, list[str]]:
    """Returns the host's name, its time and the worker's private places. Raises with the reason why it is not fit."""
    if await asyncio.to_thread(version) != its_version:
        raise EffortgateError(f"it has effortgate {version()}, and this command is {its_version}")
    await asyncio.to_thread(_join, token, pickle.loads(terms), dask_worker)
    return socket.gethostname(), time.time(), [*private_places(), *map(str, _places_of_dask(dask_worker))]


def _join(token: str, terms: Terms, worker: Worker) -> None:
    os.environ["EFFORTGATE_SYNC"] = "off"  # an attempt's home has no MLflow
    member = Member(token, terms, worker)
    with _joining:
        worker.client.subscribe_topic(ORDERS, _take_orders)
        for earlier in list(_members.values()):
            if earlier.serves == member.serves:  # a replay has one command at a time, so that one has died
                earlier.end()
        _members[token] = member
    threading.Thread(target=member.report_until_unheard, daemon=True).start()


def _take_orders(event: tuple[float, dict[str, Any]]) -> None:
    _, orders = event
    for token in orders["members"]:
        if member := _members.get(token):
            member.take(orders)


def perform(token: str, step_id: str, step: bytes) -> bytes:
    """The Dask task. Its step and its answer are opaque, so that Dask looks for no tasks or keys inside."""
    value = error = None
    with _warnings_of_this_thread() as warnings:
        try:
            member = _members.get(token)
            if member is None or not member.claim(step_id):
                raise NotAMember("it had stopped serving this command")
            method, arguments = pickle.loads(step)
            value = method(member, *arguments)
        except Exception as raised:  # it is raised again where the command runs
            error = raised
    return pickle.dumps(Answer(value, error, warnings))


async def hand_over(token: str, attempt_ids: Sequence[str]) -> bytes:
    """What this machine still has of attempts that were lost. It needs none of Dask's threads, which may be busy."""
    return pickle.dumps(await asyncio.to_thread(_members[token].left_of, attempt_ids))


class _ReportingPurse(Purse):
    """The command holds the real one, and says when that is overdrawn."""

    is_said_to_be_overdrawn = False

    def __init__(self, report: Callable[[dict[str, float]], None]) -> None:
        super().__init__(0, costs_of([]))
        self._report = report

    @property
    def is_overdrawn(self) -> bool:
        return self.is_said_to_be_overdrawn

    def note(self, attempt_id: str, dollars_so_far: float) -> None:
        if dollars_so_far != self._spent.get(attempt_id, 0.0):
            super().note(attempt_id, dollars_so_far)
            self._report({attempt_id: dollars_so_far})


class Member:
    """This worker in the service of one command. Making one is the proof."""

    def __init__(self, token: str, terms: Terms, worker: Worker) -> None:
        self.serves = (terms.host, terms.home.folder, terms.replay.name)
        self._token, self._worker = token, worker
        self._purse = _ReportingPurse(self._report)
        self._claimed: dict[str, object] = {}
        self._needs_dated_dependencies: set[str] = set()
        cluster_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        self._checkouts = {path: _checkout_for(path, terms) for path in {task.repository for task in terms.tasks}}
        self._executor = self._proven_executor(terms)
        _remove_old_homes()
        self._heard_at = time.monotonic()

    def _proven_executor(self, terms: Terms) -> Executor:
        replay, method, tasks = terms.replay, terms.method, [self._here(task) for task in terms.tasks]
        method.check_arms(replay, tasks[0])
        for checkout, patterns in {(task.repository, task.copied) for task in tasks}:
            try:
                ignored_files(Git(checkout), patterns)
            except TaskError as error:
                raise TaskError(f"{error}. Such files may hold credentials and are never sent: put it there") from None

        nesting = method.nesting_client(replay, tasks[0])
        executor = executor_for(terms.sandbox, terms.allow, self._checkouts.values(), terms.home, nesting)
        executor.hide(_places_of_dask(self._worker))
        executor.hide(theirs for theirs, ours in self._checkouts.items() if theirs != ours)
        programs = {method.command_for(replay, arm, tasks[0])[0] for arm in replay.arms}
        _prove_programs(programs, tasks[0].repository, executor)
        return executor

    def _here(self, task: Task) -> Task:
        checkout = self._checkouts[task.repository]
        changed: dict[str, object] = {"repository": checkout}
        if task.id in self._needs_dated_dependencies:
            changed["dependencies"] = commit_at(Git(checkout), task.solution or task.start).day.isoformat()
        return task.model_copy(update=changed)

    def claim(self, step_id: str) -> bool:
        """Dask runs a task again if its result is lost, whatever `retries` says. An agent must start only once."""
        mine = object()
        return self._claimed.setdefault(step_id, mine) is mine

    def take(self, orders: Mapping[str, Any]) -> None:
        self._heard_at = time.monotonic()
        self._purse.is_said_to_be_overdrawn = orders["overdrawn"]
        self._executor.hide(map(Path, orders["members"][self._token]))
        for attempt_id in orders["stored"]:
            _remove_home(attempt_id)
        if orders["stop"]:
            self._executor.stop()

    def report_until_unheard(self) -> None:
        while self._token in _members and time.monotonic() < self._heard_at + LEASE_SECONDS:
            if self._worker.status.name in ("closing", "closed", "failed"):  # as when its scheduler has gone
                break
            self._report({})
            time.sleep(PULSE_SECONDS)
        self.end()

    def end(self) -> None:
        _members.pop(self._token, None)
        self._executor.stop()

    def _report(self, spent: dict[str, float]) -> None:
        self._worker.log_event(REPORTS, {"member": self._token, "spent": spent})

    def lacking(self, checkout: Path, manifests: Mapping[str, checkouts.Manifest]) -> dict[str, list[str]]:
        return {} if self._checkouts[checkout] == checkout else checkouts.lacking(self._checkouts[checkout], manifests)

    def store_packs(self, checkout: Path, packs: Mapping[str, bytes]) -> None:
        checkouts.store_packs(self._checkouts[checkout], packs)

    def verify(self, task: Task, variables: Mapping[str, str], earlier: Standard | None) -> Standard:
        """For the user's own dependencies, a stand-in gets those of the commit's day, or else this machine's."""
        environment = {**os.environ, **variables}
        is_stand_in = self._checkouts[task.repository] != task.repository
        if is_stand_in:
            checkouts.give_a_head(self._checkouts[task.repository], task.start)
        if is_stand_in and task.dependencies == CHECKOUT:
            self._needs_dated_dependencies.add(task.id)
            try:
                return verify(self._here(task), environment, self._executor, earlier)
            except TaskError as error:
                self._needs_dated_dependencies.discard(task.id)
                with suppress(TaskError):
                    return verify(self._here(task), environment, self._executor, earlier)
                raise error
        return verify(self._here(task), environment, self._executor, earlier)

    def work(self, order: WorkOrder) -> tuple[Failure | None, Returned]:
        job = order.job
        assignment = replace(job.assignment, at=now())  # its transcripts are dated by this machine's clock
        job = job._replace(task=self._here(job.task), graded_as=self._here(job.graded_as), assignment=assignment)
        order, home = order._replace(job=job), _home_of(assignment.id)
        with _lock_of(home):
            home.folder.mkdir()
            home.settings.write_text(_as_toml(job.prices or Settings()), encoding="utf-8")
            (home.folder / "order").write_bytes(pickle.dumps(order))
            return do_work(home, order, self._executor, self._purse), gather(home, order.replay, assignment.id)

    def grade(self, task: Task, changes: list[Change], variables: Mapping[str, str], standard: Standard) -> Graded:
        return grade(self._here(task), changes, {**os.environ, **variables}, self._executor, standard)

    def left_of(self, attempt_ids: Sequence[str]) -> dict[str, Returned]:
        left = {}
        for attempt_id in attempt_ids:
            home = _home_of(attempt_id)
            # An agent that is still at work is about to be ended. What cannot be read stays lost.
            with suppress(Exception):
                if home.folder.exists():
                    with _lock_of(home).acquire(timeout=2 * LEASE_SECONDS):
                        left[attempt_id] = _rescued(home, attempt_id)
        remove_abandoned()
        return left


def _rescued(home: Home, attempt_id: str) -> Returned:
    order: WorkOrder = pickle.loads((home.folder / "order").read_bytes())
    with open_workspace(home.folder) as workspace:
        rescue_finished_work(home, load_history(workspace, order.replay), {order.slot.task: order.job.task})
    return gather(home, order.replay, attempt_id)


def _checkout_for(theirs: Path, terms: Terms) -> Path:
    """The user's own checkout, if this machine has it at that path, and else a stand-in."""
    commits = [commit for task in terms.tasks if task.repository == theirs for commit in checkouts.commits_of(task)]
    with suppress(TaskError, OSError):
        if (theirs / ".git").exists() and None not in Git(theirs).commits(commits):
            return theirs
    folder = cluster_root() / "checkouts" / digest([terms.host, str(theirs)]) / theirs.name
    return checkouts.make_stand_in(folder, commits[0]).folder


def _prove_programs(programs: set[str], checkout: Path, executor: Executor) -> None:
    """They are looked for where an agent would be. One that is named from the work folder comes with the task."""
    with scratch_folder() as scratch:
        folder = scratch / "work" / checkout.name
        folder.mkdir(parents=True)
        with executor.holding(folder, checkout, os.environ):
            for program in sorted(name for name in programs if name.startswith("/") or "/" not in name):
                search = f'test -x "$(command -v {shlex.quote(program)})"'
                if run_shell(search, folder, os.environ, LEASE_SECONDS, executor).ending.exit_status:
                    raise EffortgateError(f"{program} is not a program that can be started there")


def _home_of(attempt_id: str) -> Home:
    (cluster_root() / "attempts").mkdir(parents=True, exist_ok=True)
    return Home(cluster_root() / "attempts" / attempt_id)


def _lock_of(home: Home) -> FileLock:
    return FileLock(home.folder.with_suffix(".lock"))


def _remove_home(attempt_id: str) -> None:
    folder = _home_of(attempt_id).folder
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)


def _remove_old_homes() -> None:
    for path in cluster_root().glob("attempts/*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                _remove_home(path.stem)
    remove_abandoned()


def _as_toml(settings: Settings) -> str:
    """TOML has no null, and a setting that is left out is None."""
    document = json.loads(
        msgspec.json.encode(settings), object_pairs_hook=lambda pairs: {k: v for k, v in pairs if v is not None}
    )
    return tomli_w.dumps(document)


@contextmanager
def _warnings_of_this_thread() -> Iterator[list[str]]:
    """They are for the user, who does not see a worker's log."""
    warnings: list[str] = []
    thread = threading.get_ident()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                warnings.append(record.getMessage())

    collector = Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield warnings
    finally:
        logger.removeHandler(collector)
