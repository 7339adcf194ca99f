"""What effortgate needs to know of an agent program. The hook imports this, so it imports nothing slow."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.harnesses.commands import Order, ReadyCommand, fill_placeholders

if TYPE_CHECKING:
    from datetime import datetime

    from effortgate.tracking.basics.notices import Notice
    from effortgate.tracking.harnesses.spans import Span
    from effortgate.tracking.harnesses.threads import ThreadLog


class Hook(NamedTuple):
    """A command that the harness runs when a session ends, with a JSON object on standard input.

    It is listed in a JSON file, under `hooks.<event>[].hooks[]`, unless it has a `script`.
    """

    settings_file: Callable[[], Path]
    event: str = "SessionEnd"
    timeout_seconds: int = 10
    session_key: str = "session_id"
    transcript_key: str | None = "transcript_path"
    """None where the transcript is to be found by the session's id."""
    late_transcript: Callable[[str], Path] | None = None
    """Where that of a session id will be, for a harness that may run the hook before it has written the file."""
    reason_key: str = "reason"
    idle_reasons: tuple[str, ...] = ()
    """The reasons for which a session may end before it has written anything, which is then no failure."""
    after_install: str | None = None
    """What the user must still do before the harness runs the hook."""
    script: str | None = None
    """For a harness that loads JavaScript modules instead: one that calls `report(input)`. The file is then ours."""


class Database(NamedTuple):
    """A SQLite file in which a harness keeps all of its sessions. The path `FILE/ID` stands for one's transcript."""

    name: str
    """A glob pattern."""
    tables: frozenset[str]
    """Those by which it is recognised."""


class SettingLine(NamedTuple):
    """A line of a harness's own settings, which chooses an effort or a model when no flag asks for one."""

    where: str
    """Where the line goes, in words that can follow "put this"."""
    line: str
    for_every_model: bool = False
    """Whether an effort that it sets also holds for the harness's other models."""


class SettingsEdit(NamedTuple):
    """What makes a harness run a model at an effort when no flag asks for another."""

    path: Path
    """A file of its own settings, in JSON or TOML."""
    values: Mapping[tuple[str, ...], str | None]
    """By the names that lead to each key. None removes one."""
    cautions: Sequence[str] = ()
    """A sentence for each thing outside that file which keeps the values from taking effect."""


def user_folder(environment: Mapping[str, str], variable: str, usual: str) -> Path:
    """The folder that a variable names, or else the usual one in the user's home."""
    if configured := environment.get(variable):
        return Path(configured).expanduser()
    return Path(environment.get("HOME") or Path.home(), usual)


def overriding_variables(wanted: Mapping[str, str | None]) -> list[str]:
    """A caution for each of these variables that this shell sets to something else."""
    return [
        f"{name} is {quoted(found)} in your environment, which overrides the settings. Unset it."
        for name, value in wanted.items()
        if value and (found := os.environ.get(name)) and found != value
    ]


def overriding_files(paths: Iterable[Path], wanted: Mapping[tuple[str, ...], str | None]) -> list[str]:
    """A caution for each of these keys that one of these settings files sets to something else."""
    from effortgate.tracking.basics.settings_text import value_in

    return [
        f"{path} sets {'.'.join(key)} to {quoted(found)}, which overrides this. Remove it."
        for path in paths
        for key, value in wanted.items()
        if value and (found := value_in(path, *key)) not in (None, value)
    ]


def first_setting(paths: Iterable[Path], *keys: tuple[str, ...]) -> str | None:
    """The text under one of these keys, in the first of these settings files that has any."""
    from effortgate.tracking.basics.settings_text import value_in

    found = (value_in(path, *key) for path in paths for key in keys)
    return next((value for value in found if value and isinstance(value, str)), None)


class OwnFiles(NamedTuple):
    """A folder of a harness's. A sandbox gives each attempt a private one, with all but `past` and `logins` in it."""

    folder: Path
    past: tuple[str, ...]
    """Patterns of the names in it that hold transcripts, memory and other state of earlier sessions."""
    logs: tuple[str, ...] = ()
    """Glob patterns of a session's log files, which are kept in the real folder."""
    logins: tuple[str, ...] = ()
    """The names of JSON files that hold its login, and that it may renew."""
    variable: str | None = None
    """The environment variable that moves it, if one does."""

    def is_past(self, name: str) -> bool:
        from fnmatch import fnmatchcase

        return any(fnmatchcase(name, pattern) for pattern in self.past)


class Words(NamedTuple):
    """What the user or the agent said in one row of the main conversation."""

    by_user: bool
    content: object
    """A text, or a list of blocks of which some have a `text`."""


class Harness:
    """An agent program. As it stands this is any program: it has no transcripts, and is launched through placeholders.

    A known harness is a subclass, which overrides what it knows better. The hook imports every one of them, so `read`
    imports its decoder only when it is called.
    """

    name = "generic"
    """As it is written in an arm."""
    title = "the agent"
    """As it is written in a sentence."""
    program: str | None = None
    """The command that starts it."""
    spellings: tuple[str, ...] = ()
    """Other names that people use for it."""
    hook: Hook | None = None

    def __init_subclass__(cls) -> None:
        """A misspelt method would never be called, and nobody would notice."""
        if unknown := [name for name in vars(cls) if not name.startswith("_") and not hasattr(Harness, name)]:
            raise TypeError(f"{cls.__name__} defines {', '.join(unknown)}, which a Harness does not have")

    # Its transcripts

    folder_variables: tuple[str, ...] = ()
    """The environment variables that say where it keeps them."""
    side_files: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """By a transcript's name, the files and folders that it keeps beside that and that hold no session."""
    input_includes_cache = False
    """Whether its own count of input tokens includes those read from the cache."""
    database: Database | None = None
    has_price_table = False
    """Whether it works out each call's cost from prices of its own, which the user's then replace."""
    knows_new_models = False
    """Whether those prices are so fresh that, for a model which the price list lacks, its cost is no guess."""
    logs_replies_late = False
    """Whether it logs a reply only once that reply's tools have run, and so not at all if it is stopped meanwhile."""
    cost_note: str | None = None
    """What a session's notes say of its cost, where that is not what the harness's maker bills."""

    @property
    def has_transcripts(self) -> bool:
        return type(self).read is not Harness.read

    def recognises(self, row: dict[str, Any]) -> bool:
        """Whether one JSON object from the start of a file shows the file to be this harness's."""
        return False

    def read(self, path: Path) -> "Iterator[ThreadLog | Notice]":
        """The threads of a transcript that it recognises, and what is wrong with it."""
        return iter(())

    def read_trace(self, spans: "Sequence[Span]") -> "ThreadLog | None":
        """What one of its own OpenTelemetry traces shows, as a part of the thread `TRACES`. None for any other."""
        return None

    def usual_files(self, session_id: str, environment: Mapping[str, str]) -> Iterable[Path]:
        """The files in its own folders for a session id, which is a glob pattern."""
        return ()

    def companions(self, transcript: Path) -> Iterable[Path]:
        """The other files of a transcript's session, such as its subagents'."""
        return ()

    def later_sessions(self, first_id: str, since: "datetime", environment: Mapping[str, str]) -> Iterable[str]:
        """The ids of the other sessions in which the process of this one has worked since a time."""
        return ()

    def words_in(self, row: dict[str, Any]) -> Words | None:
        """What was said in a row, for `rate` to show."""
        return None

    def conversation(self, transcript: Path) -> Iterable[Words]:
        """The same for a whole transcript, which by default is JSON Lines."""
        from effortgate.tracking.basics.json_lines import objects

        return (words for _, row in objects(transcript) if isinstance(row, dict) and (words := self.words_in(row)))

    def may_guess_cost(self, model: str) -> bool:
        """Whether, if it lacks this model's price, it reports costs at that of a similar one and does not say so."""
        return False

    def was_read_only(self, transcript: Path) -> bool:
        """Whether a session could write nothing, for a harness that does not log every edit that this stops."""
        return False

    # In a sandbox

    def own_files(self, environment: Mapping[str, str]) -> list[OwnFiles]:
        """The folders that it writes to, and in which it keeps what earlier sessions did."""
        return []

    def cloud_logins(self, environment: Mapping[str, str]) -> list[str]:
        """The credentials in the user's folder, such as `.aws`, through which it is set to reach its model."""
        return []

    def with_every_tool(self, command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
        """Its `unattended_command`, with leave to do all that effortgate's sandbox allows."""
        return list(command)

    def starts_own_sandbox(self, command: Sequence[str]) -> bool:
        """If so, that must be able to start inside effortgate's."""
        return False

    # Its settings

    effort_variable: str | None = None
    """An environment variable that overrides the effort of its command line."""

    def default_effort(self, model: str) -> str | None:
        """The effort that it runs a model at when none is asked for, if that is known."""
        return None

    default_model: str | None = None
    """The model that it runs on fresh settings, if that is known."""

    def chosen_model(self, project: Path) -> str | None:
        """The model that the user's settings make it run in a project."""
        return None

    def chosen_effort(self, model: str, project: Path) -> str | None:
        """The effort that the user's settings give a model there."""
        return None

    def lines_for_settings(self, efforts: Mapping[str, str | None], model: str | None) -> list[SettingLine]:
        """The lines of its own settings that choose `model`, if one is given, and give each model its effort.

        Each setting has one line. Where one holds `for_every_model`, the efforts must be equal.
        """
        return []

    def settings_for(self, model: str, effort: str | None, project: Path, user: bool) -> SettingsEdit | None:
        """What `apply` writes: for this project alone, or with `user` for all. None if its settings cannot say it.

        `model` is spelt as it is launched. Without an effort, the one that is set stays.
        """
        return None

    # Its command line

    takes_prompts = False
    """Whether an argument with spaces in it is a prompt, whose own braces are not placeholders."""
    stops_on_interrupt = True
    """Whether Ctrl-C ends it. If not, it is told to terminate."""
    permission_flags: str | None = None
    """What a command needs to edit files with nobody there to allow it, as a user would type it."""

    @property
    def permission_advice(self) -> str:
        if self.permission_flags:
            return f"To edit files unattended, {self.title} needs `{self.permission_flags}`."
        return "Give the agent permission to edit files."

    @property
    def runs_unattended(self) -> bool:
        return type(self).unattended_command is not Harness.unattended_command

    def command_line(self, model: str | None, effort: str | None) -> str | None:
        """What a user types to start one session with this model, this effort or both, if that is known."""
        return None

    def unattended_command(
        self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None
    ) -> list[str]:
        """A command that works on a prompt alone, with the least permission that lets it edit and run the tests.

        `test_commands` are shell commands, which it may also run with more arguments. `cost_limit` is in dollars.
        Pass `{prompt}` as the prompt, and its text in the order, so that braces in the text stay as they are.
        """
        raise InputError("the flags of this harness are not known: give its whole command after `--`")

    def check_command(self, command: Sequence[str], with_lessons: bool = False) -> None:
        """Refuse a command that would silently undo the order, or credit it with another's work."""

    def build_command(self, command: Sequence[str], order: Order) -> ReadyCommand:
        return ReadyCommand(fill_placeholders(command, order, self.takes_prompts), order.session_id)

    def variables(self, order: Order) -> dict[str, str]:
        """The harness's own environment variables for an order. They reach it through a wrapper too."""
        return {}

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        """If so, an agent that failed and logged no request never began its work."""
        return False

    def work_folder(self, command: Sequence[str]) -> str | None:
        """The folder that the command tells the agent to work in, if it names one."""
        return None

    def needs_hook(self, command: Sequence[str]) -> bool:
        """Whether only the harness's hook can say which sessions the command started."""
        return False
