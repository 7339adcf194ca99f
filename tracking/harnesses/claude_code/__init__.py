"""Claude Code. Its transcripts are `<config>/projects/<project>/<session id>.jsonl`."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from effortgate.tracking.harnesses.commands import (
    Order,
    ReadyCommand,
    fill_placeholders,
    flag_value,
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
    first_setting,
    overriding_files,
    overriding_variables,
)

if TYPE_CHECKING:
    from datetime import datetime

    from effortgate.tracking.basics.notices import Notice
    from effortgate.tracking.harnesses.spans import Span
    from effortgate.tracking.harnesses.threads import ThreadLog

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
_PAST = (
    *("projects", "sessions", "history.jsonl", "file-history", "plans", "todos", "tasks", "teams", "jobs", "worktrees"),
    *("*memory*", "*-cache", "backups", "debug", "logs", "feedback*", "usage-data", "*.db", "*.log", "*.lock"),
    *("session-env", "shell-snapshots", "statsig", "telemetry", "ide", "daemon*", "rm-guard"),
)
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ".aws",
    "CLAUDE_CODE_USE_VERTEX": ".config/gcloud",
    "CLAUDE_CODE_USE_FOUNDRY": ".azure",
}
_EVERY_TOOL = ("Bash", "Read", "Edit", "Write", "NotebookEdit", "Skill", "WebFetch", "WebSearch")
_SYSTEM_PROMPT = "--append-system-prompt"
_WHERE = "into the object in ~/.claude/settings.json"
_EFFORT_VARIABLE = "CLAUDE_CODE_EFFORT_LEVEL"
_SAVED_EFFORTS = ("low", "medium", "high", "xhigh")
_DEFAULT_EFFORTS = {
    "claude-fable-5-2": "medium",
    "claude-opus-5-6": "medium",
    "claude-sonnet-5-6": "medium",
    "claude-opus-4-7": "xhigh",
    "claude-sonnet-4-6": "high",
}
"""What version 2.1.358 sent. It differs by model, so that of an unlisted one is unknown."""
_NEWER_MODELS = r"claude-[a-z]+-(5-\d|[6-9])"
"""For these it ignores the `effortLevel` at the top of the user's settings, though not of a project's."""
_ALIASES = {
    "fable": "claude-fable-5-2",
    "best": "claude-opus-5-6",
    "opus": "claude-opus-5-6",
    "opusplan": "claude-sonnet-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}
"""What that version ran for each short name."""


def _config_folders(environment: Mapping[str, str]) -> list[Path]:
    if configured := environment.get("CLAUDE_CONFIG_DIR"):
        return [Path(configured).expanduser()]
    user = Path(environment.get("HOME") or Path.home())
    return [user / ".claude", user / ".config" / "claude"]


def _settings_file() -> Path:
    folders = _config_folders(os.environ)
    in_use = next((folder for folder in folders if folder.is_dir()), folders[0])
    return in_use / "settings.json"


def _settings_files(project: Path) -> list[Path]:
    """Each overrides the next."""
    return [project / ".claude/settings.local.json", project / ".claude/settings.json", _settings_file()]


def _variable(name: str, project: Path) -> str | None:
    return first_setting(_settings_files(project), ("env", name)) or os.environ.get(name)


def _setting(table: str, key: str) -> object:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads(_settings_file().read_bytes())[table][key]
    return None


class ClaudeCode(Harness):
    name = "claude-code"
    title = "Claude Code"
    program = "claude"
    spellings = ("claude",)
    hook = Hook(_settings_file, idle_reasons=("prompt_input_exit", "clear", "logout", "resume"))
    folder_variables = ("CLAUDE_CONFIG_DIR", "HOME")
    effort_variable = _EFFORT_VARIABLE
    takes_prompts = True
    permission_flags = "--permission-mode acceptEdits"

    def recognises(self, row: dict[str, Any]) -> bool:
        message = row.get("message") or {}
        # Gemini CLI and Qwen Code have `sessionId` and `type` too, with a message that is a text or has parts.
        is_anothers = not isinstance(message, dict) or "parts" in message or "systemPayload" in row
        return row.get("type") in _BOOKKEEPING or ("sessionId" in row and "type" in row and not is_anothers)

    def read(self, path: Path) -> "Iterator[ThreadLog | Notice]":
        from effortgate.tracking.harnesses.claude_code import reader

        return reader.read(path)

    def read_trace(self, spans: "Sequence[Span]") -> "ThreadLog | None":
        from effortgate.tracking.harnesses.claude_code.spans import read

        return read(self.name, spans)

    def usual_files(self, session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
        for folder in _config_folders(environment):
            yield from (folder / "projects").glob(f"*/{session_id}.jsonl")
            yield from (folder / "projects").glob(f"*/{session_id}/subagents/**/agent-*.jsonl")

    def companions(self, transcript: Path) -> Iterator[Path]:
        from effortgate.tracking.harnesses.claude_code import reader

        return reader.companions(transcript)

    def later_sessions(self, first_id: str, since: "datetime", environment: Mapping[str, str]) -> Iterator[str]:
        """As after `/clear`. A row names its own session as `sessionId`, and its process's first as `session_id`."""
        mark = f'"session_id":"{first_id}"'.encode()
        for folder in _config_folders(environment):
            for path in folder.glob("projects/*/*.jsonl"):
                with suppress(OSError):
                    if path.stem != first_id and path.stat().st_mtime >= since.timestamp() and _holds(path, mark):
                        yield path.stem

    def words_in(self, row: dict[str, Any]) -> Words | None:
        message = row.get("message")
        if not isinstance(message, dict) or row.get("isSidechain") or row.get("isMeta") or row.get("isCompactSummary"):
            return None
        return Words(row.get("type") == "user", message.get("content"))

    def own_files(self, environment: Mapping[str, str]) -> list[OwnFiles]:
        logs = ("projects/*/*.jsonl", "projects/*/*/subagents/**/*")
        return [OwnFiles(folder, _PAST, logs, (".credentials.json",)) for folder in _config_folders(environment)]

    def cloud_logins(self, environment: Mapping[str, str]) -> list[str]:
        return [login for name, login in _CLOUDS.items() if environment.get(name) or _setting("env", name)]

    def with_every_tool(self, command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
        """The user's own rules that deny a tool still hold."""
        end = command.index("--")
        return [*command[:end], "--allowedTools", *_EVERY_TOOL, *command[end:]]

    def starts_own_sandbox(self, command: Sequence[str]) -> bool:
        return bool(_setting("sandbox", "enabled"))

    def default_effort(self, model: str) -> str | None:
        return _DEFAULT_EFFORTS.get(model)

    default_model = _ALIASES["opus"]

    def chosen_model(self, project: Path) -> str | None:
        name = _variable("ANTHROPIC_MODEL", project) or first_setting(_settings_files(project), ("model",)) or ""
        alias = name.lower().partition("[")[0]
        if alias in _ALIASES:
            return _variable(f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL", project) or _ALIASES[alias]
        return name or None

    def chosen_effort(self, model: str, project: Path) -> str | None:
        *of_project, own = _settings_files(project)
        keys = [("modelSettings", model, "effortLevel"), ("effortLevel",)]
        own_keys = keys[:1] if re.match(_NEWER_MODELS, model) else keys
        effort = (
            _variable(_EFFORT_VARIABLE, project) or first_setting(of_project, *keys) or first_setting([own], *own_keys)
        )
        return effort if effort in (*_SAVED_EFFORTS, "max") else None

    def lines_for_settings(self, efforts: Mapping[str, str | None], model: str | None) -> list[SettingLine]:
        lines = [SettingLine(_WHERE, f'"model": {json.dumps(model)}')] if model else []
        if saved := {name: {"effortLevel": effort} for name, effort in efforts.items() if effort in _SAVED_EFFORTS}:
            lines.append(SettingLine(_WHERE, f'"modelSettings": {json.dumps(saved)}'))
        if "max" in efforts.values():  # the settings file does not take this level
            export = f"export {self.effort_variable}=max"
            lines.append(SettingLine("in your shell's profile", export, for_every_model=True))
        return lines

    def settings_for(self, model: str, effort: str | None, project: Path, user: bool) -> SettingsEdit | None:
        from effortgate.tracking.basics.names import canonical_model

        if effort not in (None, "max", *_SAVED_EFFORTS):
            return None
        local, shared, own = _settings_files(project)
        path = own if user else local
        variables = {"ANTHROPIC_MODEL": model, _EFFORT_VARIABLE: effort}
        of_model = ("modelSettings", canonical_model(model, {}) or model, "effortLevel")
        values: dict[tuple[str, ...], str | None] = {("model",): model}
        values |= {("env", name): None for name, value in variables.items() if value}  # they beat every other key
        if effort == "max":  # the settings take this level only as a variable
            values["env", _EFFORT_VARIABLE] = effort
        elif effort:
            values[of_model] = effort

        rivals: dict[tuple[str, ...], str | None] = {("env", name): value for name, value in variables.items()}
        if user:
            rivals |= {("model",): model} | dict.fromkeys([of_model, ("effortLevel",)], effort)
        others = sorted({local, shared, own} - {path})
        return SettingsEdit(path, values, overriding_variables(variables) + overriding_files(others, rivals))

    def command_line(self, model: str | None, effort: str | None) -> str:
        return shlex.join(["claude", *_flags(model, effort)])

    def unattended_command(
        self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None
    ) -> list[str]:
        command = ["claude", "-p", "--permission-mode", "acceptEdits"]
        if test_commands:
            command += ["--allowedTools", *(rule for test in test_commands for rule in _rules_allowing(test))]
        if cost_limit is not None:
            command += ["--max-budget-usd", f"{cost_limit:g}"]
        return [*command, "--", prompt]

    def check_command(self, command: Sequence[str], with_lessons: bool = False) -> None:
        refuse_own_choice(flag_value(command, "--model", "-m"), flag_value(command, "--effort"))
        refuse_detaching(command, "--bg", "--background", "--cloud")
        resumes = flag_value(command, "--resume", "-r", "--continue", "-c", "--from-pr", "--teleport") is not None
        if resumes and "--fork-session" not in command:
            raise resuming_error("try --fork-session")

    def build_command(self, command: Sequence[str], order: Order) -> ReadyCommand:
        arguments = fill_placeholders(command, order, self.takes_prompts)
        flags = _flags(
            order.model if leaves_out(command, "model", self.takes_prompts) else None,
            order.effort if leaves_out(command, "effort", self.takes_prompts) else None,
        )
        if order.lessons and leaves_out(command, "lessons", self.takes_prompts):
            if _SYSTEM_PROMPT in arguments[:-1]:  # only one of two such flags would count
                arguments[arguments.index(_SYSTEM_PROMPT) + 1] += f"\n\n{order.lessons}"
            else:
                flags += [_SYSTEM_PROMPT, order.lessons]
        own_id = flag_value(arguments, "--session-id")
        if not own_id:
            flags += ["--session-id", order.session_id]
        return ReadyCommand([arguments[0], *flags, *arguments[1:]], own_id or order.session_id)

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return "--no-session-persistence" not in command


def _holds(path: Path, mark: bytes) -> bool:
    """Line by line, as a transcript may be hundreds of megabytes long."""
    with path.open("rb", buffering=2**20) as file:
        return any(mark in line for line in file)


def _flags(model: str | None, effort: str | None) -> list[str]:
    return (["--model", model] if model else []) + (["--effort", effort] if effort else [])


def _rules_allowing(test_command: str) -> list[str]:
    """Claude Code matches each part of a compound command by itself. ` *` allows any further arguments, or none."""
    parts = re.split(r"&&|\|\||[;|]", test_command)
    return [f"Bash({part.strip()} *)" for part in parts if part.strip()]
