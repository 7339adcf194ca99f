"""The executor whose commands run on the workers of a Dask scheduler: finding them, and noticing when one is lost."""

import logging
import math
import pickle
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import dask
from distributed import Client, Future
from distributed.utils import silence_logging_cmgr

from effortgate.experiments.assignment import MACHINE_TAG
from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.cluster import worker
from effortgate.runner.cluster.checkouts import with_full_hashes
from effortgate.runner.cluster.returns import Returned
from effortgate.runner.cluster.worker import LEASE_SECONDS, ORDERS, PULSE_SECONDS, REPORTS, Member, NotAMember, Terms
from effortgate.runner.executor import Executor
from effortgate.runner.replay.method import Method
from effortgate.runner.tasks.folders import Interrupted
from effortgate.runner.tasks.git import TaskError
from effortgate.tracking.basics.errors import EffortgateError, InputError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger

CONNECT_SECONDS = 10
PROOF_SECONDS = 180
LOST_AFTER_SECONDS = LEASE_SECONDS + 10
"""A worker that is silent for so long has ended its agents, if it lives. So no attempt runs twice at once."""
MOST_CLOCK_ERROR = 60
_TICK_SECONDS = 0.05
_DASK_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1TB"}
"""A step may hold a repository's files."""

P = ParamSpec("P")
T = TypeVar("T")


class ClusterError(EffortgateError):
    """The cluster cannot run any attempt."""


class WorkerLost(EffortgateError):
    """A worker will not answer. Whether it did what it was asked is not known."""


@dataclass(eq=False)
class Remote:
    """A worker that has given its proof. One that comes back after it was lost is another."""

    address: str
    threads: int
    token: str
    name: str | None
    """The one that it was given with `dask worker --name`."""
    machine: str = ""
    """That name, or else its host's."""
    host: str = ""
    places: frozenset[str] = frozenset()
    """Its own, which the agents of another worker on its host must not see."""
    heard_at: float = field(default_factory=time.monotonic)
    is_gone: bool = False

    def __str__(self) -> str:
        name = self.name or self.machine
        return f"{name} ({self.address})" if name else self.address

    @property
    def is_lost(self) -> bool:
        self.is_gone |= time.monotonic() > self.heard_at + LOST_AFTER_SECONDS
        return self.is_gone


def terms_for(
    replay: Experiment,
    tasks: Sequence[Task],
    method: Method,
    sandbox: bool,
    allow: Iterable[str | PathLike[str]],
    home: Home,
) -> Terms:
    if replay.tag == MACHINE_TAG:
        raise InputError(f"a cluster sets the tag {MACHINE_TAG} itself, so a replay on one cannot vary it")
    paths = [Path(path) for path in ([allow] if isinstance(allow, str | PathLike) else allow)]
    allowed = [path if str(path).startswith("~") else path.resolve() for path in paths]
    method = method._replace(overlays=None)  # each attempt brings its own
    return Terms(replay, with_full_hashes(tasks), method, sandbox, allowed, home, socket.gethostname())


@contextmanager
def connected(address: str, terms: Terms) -> Iterator["Cluster"]:
    """A cluster with at least one worker that is proven. At the end, all that runs for it is ended."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_DASK_SETTINGS))
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL + 1))
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=False)
        except Exception as error:  # Dask has no class of its own for a bad address or certificate
            raise ClusterError(f"no Dask scheduler answers at {address}: {_said(error.__cause__ or error)}") from None
        stack.callback(_close, client)
        cluster = Cluster(client, terms)
        stack.callback(cluster.close)
        cluster.wait_for_proofs(address)
        yield cluster


def _close(client: Client) -> None:
    with suppress(Exception):  # its scheduler has gone
        client.close(timeout=CONNECT_SECONDS)


class Cluster(Executor):
    """It starts no command itself. Each worker has an executor of its own, which stops when this one does."""

    def __init__(self, client: Client, terms: Terms) -> None:
        super().__init__()
        self.confines = terms.sandbox
        self.is_overdrawn: Callable[[], bool] = lambda: False
        self.on_spending: Callable[[str, float], None] = lambda attempt_id, dollars: None
        self.on_join: Callable[[Remote], None] = lambda remote: None
        """Is called before a worker that comes late is given any work."""
        self._client, self._terms = client, pickle.dumps(terms)
        self._members: dict[str, Remote] = {}
        """By token, from the start of the proof."""
        self._ready: dict[str, Remote] = {}
        """By address."""
        self._proofs: dict[str, threading.Thread] = {}
        self._left_out: set[str] = set()
        self._places_on = {terms.host: worker.private_places()}
        self._stored: list[str] = []
        self._closed = threading.Event()
        self._empty_since = math.inf
        client.subscribe_topic(REPORTS, self._take_report)
        self._orders = _in_background(self._give_orders)

    def wait_for_proofs(self, address: str) -> None:
        with suppress(TimeoutError):
            self._client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        self._look_for_workers()
        deadline = time.monotonic() + PROOF_SECONDS
        for name, proof in self._proofs.items():
            proof.join(max(0.0, deadline - time.monotonic()))
            if proof.is_alive():
                logger.warning("the worker %s is left out until it answers", name)
        if not self._proofs:
            raise ClusterError(f"the scheduler at {address} has no workers; start one with `dask worker`")
        if not self.workers:
            raise ClusterError(f"no worker of the scheduler at {address} can run this replay, so nothing was spent")
        _in_background(self._keep_looking)

    @property
    def workers(self) -> list[Remote]:
        """Those that can be given work."""
        return [one for one in list(self._ready.values()) if not one.is_lost and one.address not in self._left_out]

    @property
    def machines(self) -> list[str]:
        return sorted({remote.machine for remote in self.workers})

    @property
    def threads(self) -> int:
        return max(1, sum(remote.threads for remote in self.workers))

    def why_it_gave_out(self) -> str | None:
        if self._client.status != "running":
            return "the scheduler was lost"
        is_empty = not self.workers and not any(proof.is_alive() for proof in list(self._proofs.values()))
        self._empty_since = min(self._empty_since, time.monotonic()) if is_empty else math.inf
        return "the cluster has no worker left" if time.monotonic() > self._empty_since + LEASE_SECONDS else None

    def leave_out(self, remote: Remote, why: str) -> None:
        """What it has begun may finish."""
        if remote.address not in self._left_out:
            self._left_out.add(remote.address)
            logger.warning("the worker %s is left out: %s", remote, why)

    def note_stored(self, attempt_id: str) -> None:
        """Its worker need keep it no longer."""
        self._stored.append(attempt_id)

    def left_on(self, remote: Remote, attempt_ids: Sequence[str]) -> dict[str, Returned]:
        """What a worker still has of these lost attempts."""
        with suppress(Exception):  # they stay lost, and count as spent
            answers = self._client.run(worker.hand_over, remote.token, attempt_ids, workers=[remote.address])
            return dict(pickle.loads(answers[remote.address]))
        return {}

    def call(self, remote: Remote, step: Callable[Concatenate[Member, P], T], *arguments: P.args, **_: P.kwargs) -> T:
        """Have a worker do one step, at most once. Raises what the step does, or `WorkerLost`."""
        step_id = uuid.uuid4().hex
        key = f"effortgate-{step.__name__}-{step_id}"
        payload = pickle.dumps((step, arguments))
        try:
            future = self._client.submit(
                worker.perform, remote.token, step_id, payload, key=key, workers=[remote.address]
            )
            try:
                value, error, warnings = pickle.loads(self._result(remote, future))
            finally:
                future.release()
        except Exception as failure:  # whatever Dask raises, the step's fate is unknown
            remote.is_gone = True
            raise WorkerLost(f"its worker {remote.machine} was lost ({_said(failure)})") from None
        for warning in warnings:
            logger.warning("%s: %s", remote.machine, warning)
        if error is None:
            return value  # type: ignore[no-any-return]
        if isinstance(error, TaskError | Interrupted):
            raise error
        if not isinstance(error, NotAMember):  # such as a full disk
            self.leave_out(remote, _said(error))
        remote.is_gone |= isinstance(error, NotAMember)
        raise WorkerLost(f"its worker {remote.machine} failed ({_said(error)})")

    def _result(self, remote: Remote, future: "Future[bytes]") -> bytes:
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        deadline, patience = math.inf, LOST_AFTER_SECONDS / 4
        while not remote.is_lost and self._client.status == "running":
            if self.stopping:
                deadline = min(deadline, time.monotonic() + LOST_AFTER_SECONDS)
            if time.monotonic() > deadline:
                raise TimeoutError("it did not stop")
            if done.wait(_TICK_SECONDS):
                with suppress(TimeoutError):  # the answer is large, or has gone with its worker
                    return future.result(timeout=patience)
                patience *= 2
        raise ConnectionError("it does not answer" if self._client.status == "running" else "with the scheduler")

    def close(self) -> None:
        self.stop()
        self._closed.set()
        self._orders.join(CONNECT_SECONDS)

    def _give_orders(self) -> None:
        """At once when they change, and else as a sign of life. With each member go the places that it must hide."""
        last, due, is_last = None, 0.0, False
        while not is_last:
            is_last = self._closed.wait(_TICK_SECONDS)
            members = {
                token: sorted(self._places_on.get(remote.host, set()) - remote.places)
                for token, remote in list(self._members.items())
                if not remote.is_gone
            }
            orders = {"members": members, "stop": self.stopping, "overdrawn": self.is_overdrawn()}
            if orders != last or time.monotonic() > due or is_last:
                stored = [self._stored.pop() for _ in range(len(self._stored))]
                with suppress(Exception):  # the scheduler has gone, and the workers will notice
                    self._client.log_event(ORDERS, orders | {"stored": stored})
                last, due = orders, time.monotonic() + PULSE_SECONDS

    def _take_report(self, event: tuple[float, dict[str, Any]]) -> None:
        _, report = event
        if remote := self._members.get(report["member"]):
            remote.heard_at = time.monotonic()
            for attempt_id, dollars in report["spent"].items():
                self.on_spending(attempt_id, dollars)

    def _keep_looking(self) -> None:
        while not self._closed.wait(PULSE_SECONDS):
            with suppress(Exception):  # the scheduler has gone, which its client's status will show
                self._look_for_workers()

    def _look_for_workers(self) -> None:
        present: dict[str, dict[str, Any]] = self._client.scheduler_info(n_workers=-1)["workers"]
        for address, remote in list(self._ready.items()):
            remote.is_gone |= address not in present
        self._left_out &= present.keys()  # one that is restarted may have been mended
        for address, facts in present.items():
            is_known = address in self._ready and not self._ready[address].is_lost
            is_proving = address in self._proofs and self._proofs[address].is_alive()
            if not (is_known or is_proving or address in self._left_out or self.stopping):
                name = None if facts["name"] == address or not isinstance(facts["name"], str) else facts["name"]
                remote = Remote(address, facts["nthreads"], uuid.uuid4().hex, name)
                self._proofs[address] = _in_background(self._prove, remote)

    def _prove(self, remote: Remote) -> None:
        self._members[remote.token] = remote
        try:
            answers = self._client.run(
                worker.join, worker.version(), remote.token, self._terms, workers=[remote.address]
            )
            host, its_time, places = answers[remote.address]
            remote.places = frozenset(places)  # first, or it could be told to hide its own
            remote.host, remote.machine = host, remote.name or host
            self._places_on.setdefault(host, set()).update(places)
            if abs(its_time - time.time()) > MOST_CLOCK_ERROR:
                raise ClusterError(f"its clock is {abs(its_time - time.time()):.0f} s away from this machine's")
            remote.heard_at = time.monotonic()
            self.on_join(remote)
        except Exception as error:  # anything can be wrong with another machine
            remote.is_gone = True
            self.leave_out(remote, _said(error))
        else:
            self._ready[remote.address] = remote


def _in_background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    """A call to a machine that has frozen never returns, and must not keep this process alive."""
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _said(error: BaseException) -> str:
    if "No module named 'effortgate" in str(error):  # Dask may have turned the error into text
        return f"it lacks effortgate {worker.version()}"
    return " ".join(str(error).split()) or type(error).__name__
