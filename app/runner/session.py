"""One session in a home: its agent is run, and it is logged and scored however that ends.

    finished = run_session(home, prepare(job), scorer, executor)

Several can run at once in threads of one process, each with its own connection to the ledger.
"""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.replay.schedule import Purse
from effortgate.runner.agent import AgentObserver, AgentRun, run_agent
from effortgate.runner.executor import Ending, Executor
from effortgate.runner.job import PreparedJob
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import EffortgateError, InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.names import MIXED, canonical_model
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.importing.inputs import find_files
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.seen_files import state_of
from effortgate.tracking.sessions.record import SessionKey
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.agents_home import lend_assignment
from effortgate.workspace.guard import Guard, check_line
from effortgate.workspace.launches import key_of, launched, log_launched, mark_ended, mark_running, save_note
from effortgate.workspace.opening import Workspace, open_workspace

MAX_FILES_NAMED = 3


class FinishedSession(NamedTuple):
    session: Session
    ending: Ending
    folder: Path
    """Where the agent worked."""
    environment: dict[str, str]
    """The agent's, with the session's final id."""
    transcript: Path | None


Scorer = Callable[[FinishedSession], float | None]
"""Gives the reward of a session that is already logged. An interrupted `run` or an `infra_failure` is not scored."""


def run_session(
    home: HomeLike, prepared: PreparedJob, scorer: Scorer | None, executor: Executor, sync: bool = True
) -> FinishedSession:
    """Without `sync`, MLflow is left to a later sync."""
    with recording(home, prepared, scorer, sync) as recorder:
        run_agent(prepared, executor, recorder)
    return recorder.finished


@contextmanager
def recording(
    home: HomeLike, prepared: PreparedJob, scorer: Scorer | None, sync: bool, purse: Purse | None = None
) -> Iterator["SessionRecorder"]:
    """The session counts as running meanwhile. If the block raises, or this process dies, the next command logs it."""
    with open_workspace(home) as workspace:
        workspace.home.refuse_demo()
        with launched(workspace.home, workspace.ledger, prepared.note):
            recorder = SessionRecorder(workspace, prepared, scorer, sync, purse)
            yield recorder
        _warn_of_permissions(recorder.finished)
        workspace.sync_later(sync)


class SessionRecorder(AgentObserver):
    """Judges an agent's checkpoints while it runs, and then logs and scores its session."""

    finished: FinishedSession
    """Set once the agent has ended."""

    def __init__(
        self, workspace: Workspace, prepared: PreparedJob, scorer: Scorer | None, sync: bool, purse: Purse | None
    ) -> None:
        self._workspace = workspace
        self._prepared = prepared
        self._scorer = scorer
        self._sync = sync
        self._purse = purse
        job = prepared.job
        self._journal = JournalPlace(job.journal, job.folder, prepared.note.launch_id) if job.journal else None

    def variables(self, scratch: Path) -> dict[str, str]:
        self._checkpoints = _CheckpointFile(self._workspace, self._prepared.note.launched_as, scratch, self._sync)
        note = self._prepared.note
        if note.agents_home and note.is_wrapper:
            lend_assignment(self._workspace.ledger, note.assignment.id, Path(note.agents_home))
        return {
            "EFFORTGATE_HOME": note.agents_home or str(self._workspace.home.folder),
            "EFFORTGATE_CHECKPOINTS": str(self._checkpoints.path),
            "EFFORTGATE_VERDICTS": str(self._checkpoints.verdicts),
        }

    def must_halt(self) -> bool:
        self._checkpoints.judge_new_lines()
        return self._prepared.job.halt_on_lock_in and self._checkpoints.locked_in()

    def may_go_on(self, dollars_so_far: float) -> bool:
        if self._purse is None:
            return True
        self._purse.note(self._prepared.note.assignment.id, dollars_so_far)
        return not self._purse.is_overdrawn

    def note_changed(self) -> None:
        if self._prepared.note.finished:
            with suppress(OSError):
                mark_ended(self._workspace.home, self._prepared.note)
        with suppress(OSError):  # the note serves only if this process dies
            save_note(self._workspace.home, self._prepared.note)

    def ended(self, run: AgentRun, environment: Mapping[str, str]) -> None:
        self._checkpoints.judge_new_lines(agent_has_ended=True)
        logged = self._log(run, environment)  # before the check, which may be slow or be interrupted
        if logged.session.cost_usd is not None:
            self.may_go_on(logged.session.cost_usd)
        self.finished = logged._replace(session=self._score(logged))

    def _log(self, run: AgentRun, environment: Mapping[str, str]) -> FinishedSession:
        path, key = (run.transcript.path, run.transcript.key) if run.transcript else (None, None)
        session = log_launched(self._workspace.ledger, run.note, path, key, run.reported)
        if run.ending.cause != "not_launched":
            _warn_of_transcript(self._prepared, run, session)
            _warn_of_other_models(run, session, self._workspace.settings.aliases)
        environment = {**environment, "EFFORTGATE_SESSION_ID": session.session_id}
        return FinishedSession(session, run.ending, run.folder, environment, path)

    def _score(self, logged: FinishedSession) -> Session:
        ledger = self._workspace.ledger
        key = key_of(logged.session)
        about_it = LogRequest({}, key.session_id, key.harness)
        if self._scorer and logged.ending.cause != "signal" and logged.session.status != "infra_failure":
            record_session(ledger, about_it._replace(fields=values.checked({"reward_check": self._scorer(logged)})))
        if self._journal and (journal := self._journal.written()):
            try:
                record_session(ledger, about_it._replace(journal=journal))
            except InputError as error:
                logger.warning("%s", error)
        mark_running(ledger, key, False)
        return record_session(ledger, about_it)


def _warn_of_transcript(prepared: PreparedJob, run: AgentRun, session: Session) -> None:
    """There is none, or it is not of the harness that was selected."""
    selected = run.note.assignment.harness
    if run.transcript is None:
        if not prepared.job.expects_transcript:
            return
        logger.warning("no transcript of session %s was found, so its effort is only a hint", session.session_id)
        hook = prepared.harness.hook if prepared.harness.needs_hook(prepared.job.command) else None
        if hook and hook.after_install and run.ending.cause == "exit":
            logger.warning("the hook did not report one. %s", hook.after_install)
    elif run.transcript.key.harness != selected:
        logger.warning("the arm was one of %s, but %s ran, and is credited", selected, run.transcript.key.harness)


def _warn_of_other_models(run: AgentRun, session: Session, aliases: Mapping[str, str]) -> None:
    """A client may fall back on another model without a word, for all of the work or for some."""
    thread = run.transcript.main_thread if run.transcript else None
    calls = [call for call in thread.calls if call.output and not call.aside] if thread else []
    ran = {canonical_model(call.model, aliases) for call in calls} | {session.model}
    if others := sorted(model for model in ran if model and model not in (session.selected_model, MIXED)):
        credit = "no one model is credited" if session.model == MIXED else f"{session.model} is credited"
        logger.warning("%s was selected, but %s ran; %s", session.selected_model, " and ".join(others), credit)


def _warn_of_permissions(finished: FinishedSession) -> None:
    """One that could only read may have been meant to, unless it then scored 0."""
    if (finished.session.denied_edits or finished.session.reward == 0) and (what := why_it_could_not_edit(finished)):
        advice = harness_named(finished.session.harness).permission_advice
        logger.warning("the agent %s, so this session says little about its arm. %s", what, advice)


def why_it_could_not_edit(finished: FinishedSession) -> str | None:
    """In words that follow "the agent", if it lacked the permission."""
    session = finished.session
    if session.denied_edits:
        return f"was denied {plural(session.denied_edits, 'edit')}"
    if finished.transcript and harness_named(session.harness).was_read_only(finished.transcript):
        return "could not write any file"
    return None


class _CheckpointFile:
    """The agent appends JSON Lines to `path` and may read `verdicts`; or it calls `effortgate guard check` itself."""

    def __init__(self, workspace: Workspace, key: SessionKey, folder: Path, sync: bool) -> None:
        self.path = folder / "checkpoints.jsonl"
        self.verdicts = folder / "verdicts.jsonl"
        self.path.touch()
        self.verdicts.touch()
        self._real_verdicts = self.verdicts.resolve()
        self._workspace = workspace
        self._key = key
        self._sync = sync
        self._guard: Guard | None = None
        self._offset = 0
        self._line = 0

    def judge_new_lines(self, agent_has_ended: bool = False) -> None:
        """While the agent runs, a line without its end may still be growing."""
        if not os.path.isfile(self.path) or os.path.getsize(self.path) <= self._offset:
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n") and not agent_has_ended:
                    return
                self._offset += len(line)
                self._line += 1
                self._judge(line)

    def locked_in(self) -> bool:
        """Whether the session has reached a HALT."""
        return "LOCAL_OPTIMUM_LOCKED" in self._workspace.ledger.guard_verdicts(self._key.session_id)

    def _judge(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            harness, session_id = self._key
            self._guard = self._guard or Guard(
                session_id, harness=harness, sync=self._sync, home=self._workspace.home.folder
            )
            judged = check_line(self._guard, line, "EFFORTGATE_CHECKPOINTS", self._line)
        except EffortgateError as error:  # a bad checkpoint must not cost the session
            logger.warning("checkpoint %d was refused: %s", self._line, error)
            return
        if judged.action != "PROCEED":
            logger.warning("checkpoint %s: %s", judged.checkpoint_id, judged.directive)
        if self.verdicts.resolve() != self._real_verdicts:  # a confined agent's link must not lead out of its sandbox
            return
        with self.verdicts.open("a", encoding="utf-8") as file:
            file.write(judged.model_dump_json() + "\n")


class JournalPlace:
    """Finds the journal that a session wrote, given its file, its folder or a pattern for its name.

    Make it before the agent starts. A file that the agent then leaves untouched is an earlier session's.
    """

    def __init__(self, named: str, folder: Path, launch_id: str) -> None:
        self._named = os.path.expanduser(named.replace("{session_id}", launch_id))
        self._folder = folder
        self._launch_id = launch_id
        self._states_before = {state_of(path) for path in self._files()}

    def written(self) -> Path | None:
        """The one file that is new or changed. With none or several, it warns and returns None."""
        written = [path for path in self._files() if state_of(path) not in self._states_before]
        # Sessions that run at once may share a folder. An id in a file's name settles whose it is.
        own = [path for path in written if self._launch_id in path.name] or written
        if len(own) == 1:
            return own[0]
        if own:
            logger.warning(
                "%d journals were written during this session (%s), so none is used; `effortgate log --journal` ties "
                "one to it",
                len(own),
                _first_names(own),
            )
        elif self._is_folder() or self._is_pattern():
            logger.warning("the agent wrote no journal in %s, so none is used", self._folder / self._named)
        else:
            logger.warning("the agent did not write %s, so it is not used", self._folder / self._named)
        return None

    def _is_folder(self) -> bool:
        return os.path.isdir(self._folder / self._named)

    def _is_pattern(self) -> bool:
        """A file whose own name has a `*`, `?` or `[` is still that file."""
        return glob.escape(self._named) != self._named and not os.path.exists(self._folder / self._named)

    def _files(self) -> list[Path]:
        path = self._folder / self._named
        if self._is_folder():
            return _each_once(found.path for found in find_files([path], notices=[]) if found.is_journal)
        if self._is_pattern():
            matches = [self._folder / name for name in glob.glob(self._named, root_dir=self._folder, recursive=True)]
            return _each_once(match for match in sorted(matches) if os.path.isfile(match))
        return [path] if os.path.exists(path) else []


def _each_once(paths: Iterable[Path]) -> list[Path]:
    """A link such as `latest.md` is the file that it leads to."""
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def _first_names(paths: list[Path]) -> str:
    names = [path.name for path in paths[:MAX_FILES_NAMED]]
    return ", ".join([*names, "…"] if len(paths) > MAX_FILES_NAMED else names)
