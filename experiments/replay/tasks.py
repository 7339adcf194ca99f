"""A task for a replay, and the text of the file that holds tasks. docs/replay.md describes the format."""

import itertools
import os
import re
import shlex
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted

FORMAT_VERSION = 1
TESTS = "{tests}"
DEFAULT_TIMEOUT = 300.0
THIN_PROMPT_WORDS = 15
CHECKOUT = "checkout"
SHARED_KEYS = (
    *("folder", "check", "suite", "score", "setup", "copy", "protect", "unprotect"),
    *("hide_tests", "must_fail_first", "timeout"),
)
"""What a repository's table can state once for all of its tasks."""
_GO_TEST = re.compile(r"\b(go +test|gotestsum)\b[^;&|]*\{tests\}")
_NO_BREAK_SPACE = "\u00a0"
"""Pasting from a web page leaves these, and a shell would not split a command at one."""


class Task(BaseModel):
    """A piece of work: where it starts, what is asked, and how an attempt at it is graded."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, validate_by_name=True)

    id: str
    """Unique in its file. It becomes the tag `task` of each session."""
    repository: Path
    start: str = Field(min_length=1)
    """The commit that the agent starts from."""
    solution: str | None = None
    """The commit that solved it, which supplies the tests. The agent never gets the rest of it."""
    tests: tuple[str, ...] = ()
    """The files that `{tests}` stands for."""
    prompt: str
    check: str | None = None
    """A shell command that runs the tests."""
    suite: tuple[str, ...] | None = None
    """Patterns of the other tests that an attempt must not break. By default, all of them."""
    score: str | None = None
    """In place of a check: a shell command that prints a reward from 0 to 1 last."""
    setup: str | None = None
    """A shell command that makes a fresh folder ready."""
    copied: tuple[str, ...] = Field((), alias="copy")
    """Patterns of files that git ignores, to copy from the checkout into each fresh folder."""
    protect: tuple[str, ...] = ()
    """Patterns of more files that an attempt may not change."""
    unprotect: tuple[str, ...] = ()
    """Patterns of files that it may change, though they look like tests or their configuration."""
    hide_tests: bool = False
    must_fail_first: bool = True
    """Whether the task is refused if doing nothing earns the full reward."""
    timeout: float = Field(DEFAULT_TIMEOUT, gt=0, allow_inf_nan=False)
    """Seconds for the setup, and again for the check."""
    folder: str = ""
    """The folder of a monorepo in which the setup and the check run. Paths are still from the repository's top."""
    dependencies: str | None = None
    """What a work folder gets: `checkout` for those that the user has installed, or a date for those of that day."""
    python: str | None = Field(None, pattern=r"^3\.\d+$")
    """The version that runs a day's dependencies."""

    @field_validator("dependencies", mode="before")
    @classmethod
    def _the_checkouts_or_a_days(cls, value: object) -> object:
        try:
            return value if value in (None, CHECKOUT) else date.fromisoformat(str(value)).isoformat()
        except ValueError:
            raise ValueError(f'must be "{CHECKOUT}" or a date such as 2021-05-11') from None

    @field_validator("folder")
    @classmethod
    def _a_folder_inside(cls, folder: str) -> str:
        return "" if os.path.normpath(folder) == "." else cls._inside_the_repository((folder,))[0]

    @field_validator("id")
    @classmethod
    def _spelled_as_its_tag(cls, name: str) -> str:
        return values.text(name, "id")

    @field_validator("tests", "copied", "protect", "unprotect")
    @classmethod
    def _inside_the_repository(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        for path in paths:
            if os.path.isabs(path) or os.path.normpath(path).split("/")[0] in (".", "..", ".git"):
                raise ValueError(f"{quoted(path)} must be a path inside the repository, and outside .git")
        return tuple(os.path.normpath(path) for path in paths)

    @field_validator("suite")
    @classmethod
    def _a_suite_inside(cls, paths: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return paths and cls._inside_the_repository(paths)

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if not self.id or not self.prompt.strip():
            raise ValueError("needs an id and a prompt that are not empty")
        if bool((self.check or "").strip()) == bool((self.score or "").strip()):
            raise ValueError("needs either a check or a score, and not both")
        if any("\0" in text for text in (self.prompt, self.start, self.command, self.setup or "")):
            raise ValueError("holds a null character, which no command can take")
        if TESTS in self._template and not self.tests:
            raise ValueError(f"has {TESTS} in its command, but lists no tests")
        if self.suite and not self.takes_tests:
            raise ValueError(f"has a suite, but no {TESTS} in its command to take it")
        if any(shlex.quote(name) != name for name in self.tests) and _is_between_quotes(self._template):
            raise ValueError(f"has {TESTS} between quotes, where the names of its tests would not stay text")
        return self

    @property
    def _template(self) -> str:
        return self.score or self.check or ""

    @property
    def takes_tests(self) -> bool:
        """Whether its command can be told which test files to run."""
        return TESTS in self._template

    @property
    def command(self) -> str:
        """The check or the score command, with the test files in place of `{tests}`."""
        return self.command_for(self.tests)

    def command_for(self, files: Iterable[str]) -> str:
        """The same for other test files. Go takes their packages."""
        names = [os.path.relpath(f"/{file}", f"/{self.folder}") for file in files]
        if _GO_TEST.search(self._template):
            names = list(dict.fromkeys(f"./{os.path.dirname(name)}".removesuffix("/") for name in names)) or ["./..."]
        names = [f"./{name}" if name[0] in "-+@" else name for name in names]  # or it would read as an option
        return self.in_its_folder(self._template.replace(TESTS, shlex.join(names)))

    def in_its_folder(self, command: str) -> str:
        return f"cd {shlex.quote(f'./{self.folder}')} && {command}" if self.folder else command

    @property
    def test_commands(self) -> list[str]:
        """How each command in the check begins. An agent needs leave to run these, with any further arguments."""
        commands = re.findall(r"""(?:"[^"]*"|'[^']*'|\\.|[<>]&|[^;&|\n])+""", self._template)
        beginnings = (command.partition(TESTS)[0].strip() for command in commands)
        return list(dict.fromkeys(filter(None, beginnings)))

    @property
    def full_prompt(self) -> str:
        """What the agent is told. A task without a solution was written by hand, and its prompt stands alone."""
        if self.solution is None:
            return self.prompt
        if self.hide_tests:
            grading = "Tests that you cannot see will judge the change."
        else:
            grading = f"Its tests are already in place, and fail. They must pass:\n\n    {self.command}"
        return f"Make this change in the repository in the current folder:\n\n{self.prompt.strip()}\n\n{grading}"

    @property
    def has_thin_prompt(self) -> bool:
        """Whether the agent, which does not see the tests, is told too little to have a fair chance."""
        return self.hide_tests and len(self.prompt.split()) < THIN_PROMPT_WORDS

    @property
    def fingerprint(self) -> str:
        """Changes with all that defines the task, but not with where its repository lies. It is stored.

        A slow suite may be narrowed while a replay runs: that reaches only the tasks that it has not begun.
        """
        left_out = {"repository", "suite"}
        return digest(self.model_dump(mode="json", by_alias=True, exclude=left_out, exclude_defaults=True))


def _is_between_quotes(template: str) -> bool:
    for placeholder in re.finditer(re.escape(TESTS), template):
        try:
            shlex.split(template[: placeholder.start()])
        except ValueError:
            return True
    return False


class Difference(NamedTuple):
    """The ids of the tasks by which a file differs from an earlier one."""

    added: list[str]
    changed: list[str]
    removed: list[str]


def difference(earlier: Mapping[str, str], tasks: Iterable[Task]) -> Difference:
    """`earlier` gives each task's fingerprint by its id. A file that was only extended has only `added`."""
    now = {task.id: task.fingerprint for task in tasks}
    return Difference(
        added=[name for name in now if name not in earlier],
        changed=[name for name in now if name in earlier and now[name] != earlier[name]],
        removed=[name for name in earlier if name not in now],
    )


def make_task(fields: Mapping[str, object]) -> Task:
    """A task from what a user gave, or an error that says what is wrong with it."""
    try:
        return Task.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        known = {"missing": "is missing", "extra_forbidden": "is not a known key", "tuple_type": "must be a list"}
        reason = known.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        raise InputError(f"{fault['loc'][0]}: {reason}" if fault["loc"] else reason) from None


def parse_tasks(text: str, path: Path) -> list[Task]:
    """The tasks in the text of the file at `path`, from whose folder a relative repository is found."""
    try:
        document = tomllib.loads(text.replace(_NO_BREAK_SPACE, " "))
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid TOML: {error}", path) from None
    version = document.get("version")
    if version is None:
        raise InputError(f"is not a task file: it must begin with `version = {FORMAT_VERSION}`", path)
    if str(version) != str(FORMAT_VERSION):
        raise InputError(f"has format version {quoted(version)}, and this effortgate reads {FORMAT_VERSION}", path)
    _refuse_other_keys(document, ("version", "repository"), "the top of the file", path)

    tasks = [task for table in _tables(document, "repository", path) for task in _tasks_in(table, path)]
    for name, count in Counter(task.id for task in tasks).items():
        if count > 1:
            raise InputError(f"has {count} tasks with the id {quoted(name)}", path)
    return tasks


def _tasks_in(table: dict[str, Any], path: Path) -> Iterable[Task]:
    _refuse_other_keys(table, ("path", "task", *SHARED_KEYS), "a [[repository]]", path)
    if not isinstance(table.get("path"), str) or "\0" in table["path"]:
        raise InputError("each [[repository]] needs a path", path)
    repository = (path.resolve().parent / os.path.expanduser(table["path"])).resolve()
    for number, own in enumerate(_tables(table, "repository.task", path), 1):
        shared = {key: table[key] for key in SHARED_KEYS if key in table}
        if "check" in own or "score" in own:
            shared |= {"check": None, "score": None}
        # Without an id it is named by its content, so that its place in the file does not matter.
        name = "task-" + digest([str(own.get("prompt")), str(own.get("start"))], 8)
        try:
            if "repository" in own:
                raise InputError("repository: is set by the path of its [[repository]]")
            yield make_task({"id": name, **shared, **own, "repository": repository})
        except InputError as error:
            which = quoted(own["id"]) if "id" in own else f"{number} of {quoted(table['path'])}"
            raise InputError(f"task {which}: {error}", path) from None


def _tables(parent: dict[str, Any], heading: str, path: Path) -> list[dict[str, Any]]:
    tables = parent.get(heading.rpartition(".")[2], [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"each {heading} must be a table under the heading [[{heading}]]", path)
    return tables


def _refuse_other_keys(table: dict[str, Any], allowed: Sequence[str], where: str, path: Path) -> None:
    for key in table:
        if key not in allowed:
            raise InputError(f"{quoted(key)} is not a key of {where}, which takes {', '.join(allowed)}", path)


def format_tasks(tasks: Iterable[Task], path: Path) -> str:
    """The whole text of a task file that will lie at `path`."""
    return f"# Tasks for `effortgate replay run`.\nversion = {FORMAT_VERSION}\n{format_more_tasks(tasks, path)}"


def format_more_tasks(tasks: Iterable[Task], path: Path) -> str:
    """Text that adds tasks at the end of a task file."""
    parts = []
    for shared, group in itertools.groupby(tasks, lambda task: _repository_table(task, path)):
        parts.append("\n[[repository]]\n" + tomli_w.dumps(shared))
        for task in group:
            own = {key: value for key, value in _stated(task).items() if key not in SHARED_KEYS}
            if task.has_thin_prompt:
                parts.append("\n# This prompt is too thin to be fair without the tests. Say what must change.")
            parts.append("\n[[repository.task]]\n" + tomli_w.dumps(own, multiline_strings=True))
    return "\n".join(map(_safe_from_normalising, "".join(parts).split("\n")))


def _stated(task: Task) -> dict[str, Any]:
    return task.model_dump(mode="json", by_alias=True, exclude={"repository"}, exclude_defaults=True)


def _repository_table(task: Task, path: Path) -> dict[str, Any]:
    """A repository that holds the file, or lies under its folder, is named relatively, so the two can move together."""
    folder = path.resolve().parent
    together = folder.is_relative_to(task.repository) or task.repository.is_relative_to(folder)
    place = os.path.relpath(task.repository, folder) if together else str(task.repository)
    return {"path": place} | {key: value for key, value in _stated(task).items() if key in SHARED_KEYS}


def _safe_from_normalising(line: str) -> str:
    """Reading puts text into one Unicode form and one kind of space, which would change a name that is not escaped."""
    if unicodedata.is_normalized("NFC", line) and _NO_BREAK_SPACE not in line:
        return line
    return "".join(character if character.isascii() else f"\\U{ord(character):08x}" for character in line)
