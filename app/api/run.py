"""`run`: select an arm, launch the agent, find its transcript, take the reward and log, all in one process."""

import glob
import math
import os
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from effortgate.experiments.routing.selection import Request, Selection
from effortgate.runner import launch as launching
from effortgate.runner.checkpoint_file import CheckpointFile
from effortgate.runner.supervise import GRACE_SECONDS, NOT_EXECUTABLE, NOT_FOUND, TIMED_OUT, Ending, supervise
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.names import UNCATEGORIZED, UNKNOWN
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.processes import end_tree, noting_signals
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import now
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.harnesses.registry import known_harnesses
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.importing.files import read_file, transcript_session
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.intake import Intake, provisional_id
from effortgate.tracking.ledger.seen_files import state_of
from effortgate.tracking.sessions.record import WAITING, Record, SessionKey, stamp_now
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.assignments import find_assignment
from effortgate.workspace.opening import Workspace, open_workspace
from effortgate.workspace.selecting import select_in


class RunResult(Result):
    exit_status: int
    """The agent's own; or 124 for a timeout, 4 for a halt, and 128 plus its number for a signal."""
    selection: Selection
    session: Session


def run(
    command: Sequence[str],
    *,
    category: str | None = None,
    arms: str | Iterable[str] = (),
    check: str | None = None,
    check_timeout: float | None = None,
    journal: str | PathLike[str] | None = None,
    transcript: str | PathLike[str] | None = None,
    timeout: float | None = None,
    task: str | None = None,
    lessons: str | PathLike[str] | None = None,
    halt_on_lock_in: bool = False,
    tags: Mapping[str, str] | None = None,
    seed: int | None = None,
    policy: Literal["pooled", "beta"] | None = None,
    cost_price: float | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> RunResult:
    """Run one session of an agent on a selected arm. However it ends, it is logged."""
    if not command or isinstance(command, str):
        raise InputError("the command must be a list: the program, and then its arguments")
    launching.check_command(command)
    fields = values.checked({}, tags)
    limit = None if timeout is None else values.number(timeout, "--timeout", 0.001, 1e8)
    check_limit = None if check_timeout is None else values.number(check_timeout, "--check-timeout", 0.001, 1e8)
    request = Request(category, [arms] if isinstance(arms, str) else arms, seed, policy, cost_price)
    with open_workspace(home) as workspace, tempfile.TemporaryDirectory() as scratch, noting_signals() as signals:
        workspace.refuse_demo()
        with workspace.ledger.transaction():  # an error before the launch leaves no assignment behind
            selection = select_in(workspace, request._replace(harness=launching.harness_of(command)))
            injected = _lessons(workspace, command, selection, task, lessons)
            session_id = str(uuid.uuid4())
            launch = launching.build(command, selection, session_id, injected)
        if not category and selection.category != UNCATEGORIZED and not any("{category}" in a for a in command):
            logger.warning(
                "the category %s was chosen; unless the agent reads EFFORTGATE_CATEGORY, pass --category",
                selection.category,
            )
        session_id = launch.session_id or session_id
        Path(scratch, "lessons.md").write_text(injected, encoding="utf-8")
        watcher = CheckpointFile(workspace, SessionKey(selection.harness, session_id), Path(scratch), sync)
        listing = Path(scratch, "transcripts")
        variables = {
            "HOME": workspace.home.folder,
            "SESSION_ID": session_id,
            "LESSONS": Path(scratch, "lessons.md"),
            "CHECKPOINTS": watcher.path,
            "VERDICTS": watcher.verdicts,
            "TRANSCRIPTS": listing,
        }
        environment = launching.environment(selection, {f"EFFORTGATE_{k}": str(v) for k, v in variables.items()})
        if selection.harness == "claude-code" and (forced := os.environ.get("CLAUDE_CODE_EFFORT_LEVEL")):
            logger.warning("CLAUDE_CODE_EFFORT_LEVEL=%s overrides the selected effort", forced)
            fields |= values.checked({"effort_override": forced})

        def named(path: str | PathLike[str] | None) -> Path | None:
            return Path(os.fspath(path).replace("{session_id}", session_id)) if path else None

        # A file that the agent did not touch is left from an earlier session, and must not speak for this one.
        journal_path, transcript_path = named(journal), named(transcript)
        stale = {path: state_of(path) for path in (journal_path, transcript_path) if path}
        _note_running(workspace, SessionKey(WAITING, session_id), True)
        started = now()
        ending = supervise(launch, environment, limit, signals, lambda: watcher.locked_in() and halt_on_lock_in)
        fields |= values.checked({"started_at": started, "ended_at": max(started, now())})
        watcher.locked_in(last=True)

        def written(path: Path | None) -> Path | None:
            if path and state_of(path) == stale[path]:
                logger.warning("the agent did not write %s, so it is not used", path)
                return None
            return path

        own_id = ending.announced_id or launch.session_id
        found = written(transcript_path) or (_transcript_of(own_id) if own_id else None) or _only_line(listing)
        report = LogRequest(
            fields, own_id or session_id, selection.harness, assignment=find_assignment(workspace, selection.assignment)
        )
        report = _with_transcript(report, found, ending, command, launched_as=SessionKey(selection.harness, session_id))
        session = _log(workspace, report, session_id)  # before the check, which may be slow or be interrupted
        rewards: dict[str, Any] = {}
        if check and ending.cause not in ("signal", "not_launched") and session.status != "infra_failure":
            rewards = _check(check, {**environment, "EFFORTGATE_SESSION_ID": session.session_id}, check_limit, signals)
        key = session.session_id, session.harness
        record_session(workspace.ledger, LogRequest(rewards, *key))
        if graded := written(journal_path):
            try:
                record_session(workspace.ledger, LogRequest({}, *key, journal=graded))
            except InputError as error:
                logger.warning("%s", error)
        _note_running(workspace, SessionKey(session.harness or WAITING, session.session_id), False)
        session = record_session(workspace.ledger, LogRequest({}, *key))
        workspace.sync_later(sync)
    return RunResult(
        exit_status=128 + signals[0] if signals else ending.exit_status, selection=selection, session=session
    )


def _lessons(
    workspace: Workspace,
    command: Sequence[str],
    selection: Selection,
    task: str | None,
    folder: str | PathLike[str] | None,
) -> str:
    """Lessons are drawn only on request, so that none is recorded as injected that the agent never saw."""
    has_place = any("{lessons}" in argument for argument in command)
    if task is None and folder is None and not has_place:
        return ""
    if launching.harness_of(command) == "codex" and not has_place:
        raise InputError("put {lessons} in Codex's prompt, where the lessons are to go")
    from effortgate.workspace.lessons import match_in

    key = SessionKey(WAITING, provisional_id(selection.assignment))
    return match_in(
        workspace, " ".join(a for a in command[1:] if not a.startswith("-")) if task is None else task, key, folder
    ).text


def _note_running(workspace: Workspace, key: SessionKey, running: bool) -> None:
    """While a session runs, its progress so far is not its reward, and a look waits for it."""
    with workspace.ledger.transaction():
        Intake(workspace.ledger).add(Record(*key).claim("guard", {"running": running}, stamp_now()), latest=True)


def _transcript_of(session_id: str) -> Path | None:
    readers = [harness.reader for harness in known_harnesses() if harness.reader]
    paths = (path for reader in readers for path in reader.usual_files(glob.escape(session_id), os.environ))
    return next((path for path in paths if not path.name.startswith("agent-")), None)


def _only_line(listing: Path) -> Path | None:
    """The transcript that the hook or a wrapper reported from inside this launch, if there is just one."""
    paths = set(listing.read_text(encoding="utf-8").splitlines()) if listing.is_file() else set()
    return Path(paths.pop()) if len(paths) == 1 else None


def _never_began(ending: Ending, command: Sequence[str]) -> bool:
    """For an agent that left no transcript: a wrapper could not launch it, or it failed before writing one."""
    always_writes = launching.harness_of(command) and not {"--no-session-persistence", "--ephemeral"} & set(command)
    failed = 0 < ending.exit_status < 128 if always_writes else ending.exit_status in (NOT_EXECUTABLE, NOT_FOUND)
    return ending.cause == "exit" and failed


def _with_transcript(
    report: LogRequest, path: Path | None, ending: Ending, command: Sequence[str], launched_as: SessionKey
) -> LogRequest:
    findings = list(read_file(path, Options(), transcripts_only=True)) if path else []
    key = transcript_session(path, findings) if path else None
    if key:
        report = report._replace(transcript=path, harness=key[0], session_id=key[1])
    elif ending.cause != "not_launched":
        logger.warning("no transcript of session %s was found, so its effort is only a hint", report.session_id)
    provider_failed = any(isinstance(f, ThreadLog) and f.main and f.status == "infra_failure" for f in findings)
    if ending.cause == "timeout" or ending.exit_status == TIMED_OUT:
        report.fields["status"] = "timeout"
    elif ending.cause == "not_launched" or (key is None and _never_began(ending, command)):
        report.fields["status"] = "infra_failure"
    elif ending.exit_status and not (provider_failed and ending.cause == "exit"):
        report.fields["status"] = "interrupted"
    return report._replace(formerly=launched_as)


def _log(workspace: Workspace, report: LogRequest, launch_id: str) -> Session:
    with workspace.ledger.transaction():
        try:
            with workspace.ledger.undone_on_error():
                session = record_session(workspace.ledger, report)
        except InputError as error:  # the agent gave its assignment to another session; this one is still logged
            logger.warning("%s", error)
            session = record_session(workspace.ledger, report._replace(assignment=None))
        key = SessionKey(session.harness or WAITING, session.session_id)
        for harness in (WAITING, UNKNOWN):  # where the agent's own calls of `guard check` and `log` went
            Intake(workspace.ledger).absorb(SessionKey(harness, launch_id), key)
    return session


def _check(command: str, environment: Mapping[str, str], timeout: float | None, signals: list[int]) -> dict[str, float]:
    """The check is the user's own shell command. Its output goes to standard error, apart from the agent's."""
    process = subprocess.Popen(command, shell=True, env=environment, stdin=subprocess.DEVNULL, stdout=2)
    deadline = time.monotonic() + (timeout or math.inf)
    while process.poll() is None and not signals and time.monotonic() < deadline:
        time.sleep(0.02)
    status = process.returncode  # None for a check that hangs, which fails
    end_tree(process, GRACE_SECONDS)
    if signals or status in (NOT_EXECUTABLE, NOT_FOUND):
        logger.warning("the check %s, so it gives no reward", "was interrupted" if signals else "could not be started")
        return {}
    if status is None:
        logger.warning("the check ran past --check-timeout, so the reward is 0")
    return {"reward_check": float(status == 0)}
