"""GitHub Copilot CLI. Its transcripts are `~/.copilot/session-state/<session id>/events.jsonl`."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.harnesses.commands import (
    Order,
    ReadyCommand,
    fill_placeholders,
    flag_value,
    has_placeholder,
    leaves_out,
    refuse_detaching,
    refuse_own_choice,
    resuming_error,
)
from effortgate.tracking.harnesses.harness import (
    Harness,
    Hook,
    OwnFiles,
    SettingLine,
    SettingsEdit,
    Words,
    overriding_files,
    overriding_variables,
    user_folder,
)

if TYPE_CHECKING:
    from effortgate.tracking.basics.notices import Notice
    from effortgate.tracking.harnesses.threads import ThreadLog

_LOG_NAME = "events.jsonl"
_PAST = ("*session-state", "*.db*", "*history*", "*memor*", "worktrees", "logs", "ide", "*.lock")
_WHERE = "into the object in ~/.copilot/settings.json"


def _copilot_home(environment: Mapping[str, str]) -> Path:
    return user_folder(environment, "COPILOT_HOME", ".copilot")


class Copilot(Harness):
    name = "copilot"
    title = "Copilot CLI"
    program = "copilot"
    spellings = ("copilot-cli", "github-copilot", "github-copilot-cli")
    hook = Hook(
        lambda: _copilot_home(os.environ) / "hooks" / "effortgate.json",
        transcript_key=None,
        late_transcript=lambda session_id: _copilot_home(os.environ) / "session-state" / session_id / _LOG_NAME,
        idle_reasons=("user_exit", "complete"),
    )
    folder_variables = ("COPILOT_HOME", "HOME")
    side_files: ClassVar = {_LOG_NAME: ("plan.md", "checkpoints", "files", "research", "rewind-file-snapshots")}
    input_includes_cache = True
    cost_note = "its cost is its tokens at list prices, not the credits or premium requests that GitHub bills"
    takes_prompts = True
    permission_flags = "--allow-tool write"

    def recognises(self, row: dict[str, Any]) -> bool:
        return row.get("type") == "session.start" and isinstance(row.get("data"), dict)

    def read(self, path: Path) -> "Iterator[ThreadLog | Notice]":
        from effortgate.tracking.harnesses.copilot import reader

        return reader.read(path)

    def usual_files(self, session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
        folder = _copilot_home(environment) / "session-state"
        yield from folder.glob(f"{session_id}/{_LOG_NAME}")
        yield from folder.glob(f"{session_id}.jsonl")  # as early versions kept them

    def own_files(self, environment: Mapping[str, str]) -> list[OwnFiles]:
        return [OwnFiles(_copilot_home(environment), _PAST, (f"session-state/*/{_LOG_NAME}",), ("config.json",))]

    def with_every_tool(self, command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
        """The user's own rules that deny a tool still hold."""
        return [command[0], "--allow-all", *command[1:]]

    def words_in(self, row: dict[str, Any]) -> Words | None:
        data = row.get("data")
        if row.get("type") not in ("user.message", "assistant.message") or row.get("agentId"):
            return None
        return Words(row["type"] == "user.message", data.get("content")) if isinstance(data, dict) else None

    def lines_for_settings(self, efforts: Mapping[str, str | None], model: str | None) -> list[SettingLine]:
        lines = [SettingLine(_WHERE, f'"model": {json.dumps(model)}')] if model else []
        if effort := next(filter(None, efforts.values()), None):
            where = f"{_WHERE} (with a provider of your own, only `--reasoning-effort {effort}` works)"
            lines.append(SettingLine(where, f'"effortLevel": {json.dumps(effort)}', for_every_model=True))
        return lines

    def settings_for(self, model: str, effort: str | None, project: Path, user: bool) -> SettingsEdit:
        home = _copilot_home(os.environ)
        local, shared = project / ".github/copilot/settings.local.json", project / ".github/copilot/settings.json"
        values: dict[tuple[str, ...], str] = {("model",): model}
        if effort:
            values["effortLevel",] = effort
        cautions = overriding_variables({"COPILOT_MODEL": model})
        if os.environ.get("COPILOT_PROVIDER_BASE_URL"):
            cautions.append(
                "With a provider of your own, Copilot CLI takes an effort only from a flag. "
                f"Start it as `{self.command_line(model, effort)}`."
            )
        if user:
            return SettingsEdit(home / "settings.json", values, cautions + overriding_files([shared, local], values))
        if not any(map(project.is_relative_to, _trusted_folders(home))):
            cautions.append(
                "Copilot CLI reads a project's settings only if you trust the folder, as it asks at its start."
            )
        return SettingsEdit(local, values, cautions)

    def command_line(self, model: str | None, effort: str | None) -> str:
        return shlex.join(["copilot", *_flags(model, effort)])

    def unattended_command(
        self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None
    ) -> list[str]:
        """It allows a program, with whatever arguments."""
        parts = (part.split() for test in test_commands for part in re.split(r"&&|\|\||[;|]", test))
        programs = {next((word for word in words if "=" not in word), "") for words in parts} - {""}
        tools = ["write", *(f"shell({program}:*)" for program in sorted(programs))]
        return ["copilot", "--no-ask-user", *(f"--allow-tool={tool}" for tool in tools), f"--prompt={prompt}"]

    def check_command(self, command: Sequence[str], with_lessons: bool = False) -> None:
        refuse_own_choice(flag_value(command, "--model"), flag_value(command, "--reasoning-effort", "--effort"))
        refuse_detaching(command, "--connect", "--cloud")
        if flag_value(command, "--resume", "-r", "--continue") is not None:
            raise resuming_error("leave out --resume and --continue")
        if with_lessons and not has_placeholder(command, "lessons"):
            raise InputError("put {lessons} in Copilot's prompt, where the lessons are to go")

    def build_command(self, command: Sequence[str], order: Order) -> ReadyCommand:
        arguments = fill_placeholders(command, order, self.takes_prompts)
        flags = _flags(
            order.model if leaves_out(command, "model", self.takes_prompts) else None,
            order.effort if leaves_out(command, "effort", self.takes_prompts) else None,
        )
        own_id = flag_value(arguments, "--session-id")
        if not own_id:
            flags += ["--session-id", order.session_id]
        return ReadyCommand([arguments[0], *flags, *arguments[1:]], own_id or order.session_id)

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return True

    def needs_hook(self, command: Sequence[str]) -> bool:
        """In its terminal UI, `/clear` and `/new` begin sessions whose logs do not name the first."""
        return flag_value(command, "--prompt", "-p") is None

    def work_folder(self, command: Sequence[str]) -> str | None:
        return flag_value(command, "-C")


def _trusted_folders(home: Path) -> list[str]:
    """From a file that begins with comments, and is JSON after them."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        text = re.sub(r"(?m)^\s*//.*", "", (home / "config.json").read_text(encoding="utf-8"))
        return [str(folder) for folder in json.loads(text)["trustedFolders"]]
    return []


def _flags(model: str | None, effort: str | None) -> list[str]:
    return (["--model", model] if model else []) + (["--reasoning-effort", effort] if effort else [])
