"""Running an agent to its end, and finding out what it left: its transcript, its status and the folder it worked in.

No ledger is touched here. Whoever keeps a record is told through an `AgentObserver`.
"""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.assignment import COST_LIMIT_TAG, DENIALS_TAG
from effortgate.runner.executor import NOT_EXECUTABLE, NOT_FOUND, TIMED_OUT, Ending, Executor
from effortgate.runner.job import PreparedJob
from effortgate.runner.meter import Meter
from effortgate.tracking.basics import values
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import LATEST, now
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.importing.files import transcript_findings, transcript_session
from effortgate.tracking.importing.inputs import with_companions
from effortgate.tracking.ledger.seen_files import state_of
from effortgate.tracking.sessions.record import SessionKey
from effortgate.workspace.launches import LaunchNote, find_transcript

_CHUNK_BYTES = 65536


class FoundTranscript(NamedTuple):
    path: Path
    key: SessionKey
    main_thread: ThreadLog | None
    """None for a format that has no threads."""

    @property
    def asked_the_model(self) -> bool:
        return self.main_thread is None or bool(self.main_thread.calls)


class AgentRun(NamedTuple):
    """An agent that has ended."""

    ending: Ending
    note: LaunchNote
    """With the session's times and status."""
    transcript: FoundTranscript | None
    reported: dict[SessionKey, Path]
    """The transcripts of all sessions that are known to have worked in this launch."""
    folder: Path
    """Where it worked."""


class AgentObserver:
    """Follows one run of an agent. This one does nothing."""

    def variables(self, scratch: Path) -> dict[str, str]:
        """More variables for the agent. They may name files in `scratch`, which lasts as long as the run."""
        return {}

    def must_halt(self) -> bool:
        """Is asked a few times a second."""
        return False

    def may_go_on(self, dollars_so_far: float) -> bool:
        """Is asked as often, for a job that has prices."""
        return True

    def note_changed(self) -> None:
        """The launch note has the session's id, or says that the agent finished. It may be called in another thread."""

    def ended(self, run: AgentRun, environment: Mapping[str, str]) -> None:
        """What the agent left running, such as a server, is still there for a check. With a timeout, it then ends."""


def run_agent(prepared: PreparedJob, executor: Executor, observer: AgentObserver) -> AgentRun:
    """Several can run at once in threads: none touches the process's working folder, environment or signal handlers."""
    job, note = prepared.job, prepared.note
    with tempfile.TemporaryDirectory(dir=job.exchange, ignore_cleanup_errors=True) as scratch, ExitStack() as leftovers:
        lessons, listing = Path(scratch, "lessons.md"), Path(scratch, "transcripts")
        lessons.write_text(job.lessons, encoding="utf-8")
        files = {"EFFORTGATE_LESSONS": str(lessons), "EFFORTGATE_TRANSCRIPTS": str(listing)}
        environment = prepared.environment | files | observer.variables(Path(scratch))
        named = job.folder / job.transcript.replace("{session_id}", note.launch_id) if job.transcript else None
        state_before = state_of(named) if named else None

        own = None

        def transcripts_so_far() -> list[Path]:
            nonlocal own
            if own is None and note.own_id:
                own = find_transcript(note.own_id, note.environment(), None if note.is_wrapper else prepared.harness)
            return [*([own] if own else []), *_listed_files(listing, job.folder, executor)]

        meter = Meter(transcripts_so_far, job.prices) if job.prices else None
        is_at_cost_limit = False

        def must_halt() -> bool:
            nonlocal is_at_cost_limit
            if meter is None:
                return observer.must_halt()
            spent = meter.read()
            is_at_cost_limit = job.cost_limit is not None and spent.priced > job.cost_limit
            return not observer.may_go_on(spent.likely) or is_at_cost_limit or observer.must_halt()

        started = now()
        ending = _launch(prepared, environment, executor, observer, must_halt, leftovers)
        note.fields |= values.checked({"started_at": started, "ended_at": max(started, now())})
        if is_at_cost_limit and ending.cause == "halt":
            ending = ending._replace(cause="cost_limit")
            note.fields |= values.checked({"status": "completed"}, {COST_LIMIT_TAG: "yes"})
        elif ending.cause == "timeout":
            note.fields |= values.checked({"status": "timeout"})
        # This is said at once, since reading the transcript can take seconds.
        if ending == Ending(0, "exit") or ending.cause in ("timeout", "cost_limit"):
            note.finished = True
            observer.note_changed()

        if named and state_of(named) == state_before:  # it is an earlier session's
            logger.warning("the agent did not write %s, so it is not used", named)
            named = None
        listed = _listed_sessions(_listed_files(listing, job.folder, executor))
        transcript = _own_transcript(prepared, named, listed)
        status = _status_of(ending, transcript, prepared.harness.always_writes_transcript(job.command))
        note.fields |= values.checked({"status": status})
        folder = starting_folder(prepared.harness, prepared.command.arguments, job.folder)
        if transcript and transcript.main_thread:
            folder = _work_folder(folder, transcript.main_thread.workdir)
        if job.exchange and transcript and (denials := _denials_in(transcript)):
            note.fields |= values.checked({}, {DENIALS_TAG: str(denials)})

        reported = {other.key: other.path for other in listed if other.asked_the_model}
        run = AgentRun(ending, note, transcript, reported, folder)
        observer.ended(run, environment)
    return run


def _launch(
    prepared: PreparedJob,
    environment: Mapping[str, str],
    executor: Executor,
    observer: AgentObserver,
    must_halt: Callable[[], bool],
    leftovers: ExitStack,
) -> Ending:
    job, (arguments, _, announcement) = prepared.job, prepared.command

    def take_id(announced: str) -> None:
        if prepared.note.own_id is None:
            prepared.note.own_id = announced
            observer.note_changed()

    with ExitStack() as streams:
        output = streams.enter_context(job.output.open("ab")).fileno() if job.output else None
        stdout = stderr = output
        if announcement:
            stdout = streams.enter_context(_watched(output or 1, announcement, take_id))
            stderr = streams.enter_context(_watched(output or 2, announcement, take_id))
        ending = executor.run(
            arguments,
            job.folder,
            environment,
            timeout=job.timeout,
            stdin=subprocess.DEVNULL if job.output else None,
            stdout=stdout,
            stderr=stderr,
            must_halt=must_halt,
            stops_on_interrupt=prepared.harness.stops_on_interrupt,
            leftovers="leave" if job.timeout is None else leftovers,
        )
    if ending.error:
        logger.warning("cannot launch %s: %s", arguments[0], ending.error)
    return ending


@contextmanager
def _watched(target: int, announcement: re.Pattern[bytes], on_id: Callable[[str], None]) -> Iterator[int]:
    """A pipe that leads to the file descriptor `target`, and near whose start the session's id is looked for."""
    copy_of_target = os.dup(target)
    source, pipe = os.pipe()
    copier = threading.Thread(target=_copy, args=(source, copy_of_target, announcement, on_id), daemon=True)
    copier.start()
    try:
        yield pipe
    finally:
        os.close(pipe)
        copier.join(2)  # what the agent left running may hold the pipe open


def _copy(source: int, target: int, announcement: re.Pattern[bytes], on_id: Callable[[str], None]) -> None:
    head = b""
    announced = False
    while chunk := os.read(source, _CHUNK_BYTES):
        if not announced and len(head) < _CHUNK_BYTES:
            head += chunk
            if found := announcement.search(head):
                announced = True
                on_id(found[found.lastindex or 0].decode())
        with suppress(OSError):  # keep reading after the reader has gone, or the agent would block
            while chunk:
                chunk = chunk[os.write(target, chunk) :]
    os.close(source)
    os.close(target)


def _own_transcript(
    prepared: PreparedJob, named: Path | None, listed: Sequence[FoundTranscript]
) -> FoundTranscript | None:
    """The file that the job names, else that of the session's id, else the earliest that was listed and did work."""
    own_id = prepared.note.own_id
    if path := named or (find_transcript(own_id, prepared.note.environment()) if own_id else None):
        return _read(path)
    return min(listed, key=_order_of_work, default=None)


def _order_of_work(transcript: FoundTranscript) -> tuple[bool, datetime]:
    thread = transcript.main_thread
    return not transcript.asked_the_model, (thread.opened if thread else None) or LATEST


def _listed_files(listing: Path, folder: Path, executor: Executor) -> list[Path]:
    """The transcripts that the hook or a wrapper reported from inside this launch."""
    lines = listing.read_bytes().splitlines() if listing.is_file() else []
    named = {executor.seen(folder) / os.fsdecode(line) for line in lines if line.strip()}
    return sorted(executor.outside(folder, path) for path in named)


def _listed_sessions(files: Sequence[Path]) -> list[FoundTranscript]:
    """Each session with its first file."""
    sessions: dict[SessionKey, FoundTranscript] = {}
    for path in files:
        if transcript := _read(path):
            sessions.setdefault(transcript.key, transcript)
    return list(sessions.values())


def _read(path: Path) -> FoundTranscript | None:
    """None for a file that holds no session, or only a subagent's thread."""
    findings = transcript_findings(path)
    key = transcript_session(path, findings)
    threads = [finding for finding in findings if isinstance(finding, ThreadLog)]
    main_threads = [thread for thread in threads if thread.main and key and thread.session_id == key.session_id]
    if key is None or (threads and not main_threads):
        return None
    return FoundTranscript(path, key, main_threads[0] if main_threads else None)


def _denials_in(transcript: FoundTranscript) -> int:
    others = [finding for path in with_companions(transcript.path)[1:] for finding in transcript_findings(path)]
    logs = [log for log in (transcript.main_thread, *others) if isinstance(log, ThreadLog)]
    return sum(max(log.denials, log.denied_edits) for log in logs)


def _status_of(ending: Ending, transcript: FoundTranscript | None, always_writes_transcript: bool) -> str | None:
    """The session's status, or None where the transcript's own stands.

    Only the provider, the quota, the login or the launcher makes an `infra_failure`. Any other failure is the arm's.
    """
    if ending.cause == "timeout" or ending.exit_status == TIMED_OUT:
        return "timeout"
    if ending.cause == "not_launched":
        return "infra_failure"
    if ending.exit_status == 0 or ending.cause == "cost_limit":
        return None
    if ending.cause != "exit":
        return "interrupted"
    thread = transcript.main_thread if transcript else None
    if thread and (thread.failure or thread.status == "infra_failure"):
        return None
    asked_the_model = transcript is not None and transcript.asked_the_model
    if not asked_the_model and _failed_to_start(ending.exit_status, always_writes_transcript):
        return "infra_failure"
    return "interrupted"


def _failed_to_start(exit_status: int, always_writes_transcript: bool) -> bool:
    """For an agent that logged no request: it gave up before its first, or a wrapper could not launch it."""
    if always_writes_transcript:
        return exit_status < 128
    return exit_status in (NOT_EXECUTABLE, NOT_FOUND)


def starting_folder(harness: Harness, command: Sequence[str], folder: Path) -> Path:
    """The folder that the command names for the agent, or else the one that it is started in."""
    named = harness.work_folder(command)
    return folder / named if named and (folder / named).is_dir() else folder


def _work_folder(start: Path, logged: str | None) -> Path:
    """`logged` is the folder that the transcript names.

    An agent that went into another worktree of the same repository is followed there. One that a wrapper took to any
    other place, such as a container, is not: the check was written for the place where it started.
    """
    if not logged or Path(logged).resolve() == start.resolve():
        return start
    started_in, worked_in = _checkout_of(start), _checkout_of(Path(logged))
    if started_in is None or worked_in is None:
        return start
    if worked_in.repository != started_in.repository or worked_in.root == started_in.root:
        return start
    same_place = worked_in.root / start.resolve().relative_to(started_in.root)
    return same_place if same_place.is_dir() else worked_in.root


class _Checkout(NamedTuple):
    root: Path
    repository: Path
    """The same for all worktrees of one repository."""


def _checkout_of(folder: Path) -> _Checkout | None:
    command = ["git", "rev-parse", "--show-toplevel", "--git-common-dir"]
    try:
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
        root, repository = printed.splitlines()
    except (OSError, ValueError, subprocess.CalledProcessError):  # no git, no such folder, or no repository
        return None
    return _Checkout(Path(root).resolve(), (folder / repository).resolve())
