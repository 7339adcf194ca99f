"""Codex CLI. Its transcripts are `$CODEX_HOME/sessions/YYYY/MM/DD/rollout-*.jsonl`, also archived or compressed.

Codex chooses the session's id: `codex exec` prints it, and the terminal UI tells its hook.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.harnesses.codex.rows import dig, is_row
from effortgate.tracking.harnesses.commands import (
    Order,
    ReadyCommand,
    fill_placeholders,
    flag_value,
    has_placeholder,
    leaves_out,
    options_of,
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
    user_folder,
)

if TYPE_CHECKING:
    from effortgate.tracking.basics.notices import Notice
    from effortgate.tracking.harnesses.spans import Span
    from effortgate.tracking.harnesses.threads import ThreadLog

_WHERE = "at the top of ~/.codex/config.toml"  # further down it would belong to a table
_MODEL_OR_EFFORT_SETTING = r"(?:-c=?|--config=)?model(?:_reasoning_effort)? ?=(.*)"
_PAST = (
    *("*sessions", "*.jsonl", "*.sqlite*", "sqlite", "memories*", "worktrees", "log", "shell_snapshots", "*-locks"),
    *("tmp", ".tmp", "app-server*", ".codex-global-state*"),
)
_UNCONFINED = ("danger-full-access", "--dangerously-bypass-approvals-and-sandbox", "--yolo")
_FLAGS_WITH_NAMES = ("-p", "--profile", "-C", "--cd", "--add-dir")
_COLOUR = rb"(?:\x1b\[[0-9;]*m)*"
_ID_IN_BANNER = rb"^" + _COLOUR + rb"session id:" + _COLOUR + rb" +([\w-]+)\r?\n"
_ID_IN_JSON = rb'^\{[^\n]*?"thread_id": ?"([\w-]+)"'


def _codex_home(environment: Mapping[str, str]) -> Path:
    return user_folder(environment, "CODEX_HOME", ".codex")


def _settings_files(project: Path) -> list[Path]:
    """A project's own override the user's, once the user trusts it."""
    own = _codex_home(os.environ) / "config.toml"
    is_trusted = first_setting([own], ("projects", str(project), "trust_level")) == "trusted"
    return [project / ".codex/config.toml", own] if is_trusted else [own]


class Codex(Harness):
    name = "codex"
    title = "Codex"
    program = "codex"
    spellings = ("codex-cli",)
    hook = Hook(
        lambda: _codex_home(os.environ) / "hooks.json",
        after_install="Codex will ask once to trust it, at the next start of `codex`. Until then it skips the hook.",
    )
    folder_variables = ("CODEX_HOME", "HOME")
    input_includes_cache = True
    takes_prompts = True
    permission_flags = "-s workspace-write"

    def recognises(self, row: dict[str, Any]) -> bool:
        return is_row(row)

    def read(self, path: Path) -> "Iterator[ThreadLog | Notice]":
        from effortgate.tracking.harnesses.codex import reader

        return reader.read(path)

    def read_trace(self, spans: "Sequence[Span]") -> "ThreadLog | None":
        from effortgate.tracking.harnesses.codex.spans import read

        return read(self.name, spans)

    def usual_files(self, session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
        folder = _codex_home(environment)
        ending = session_id if session_id == "*" else f"*{session_id}*"  # a later segment's name goes on
        for name in ("sessions", "archived_sessions"):
            for suffix in (".jsonl", ".jsonl.zst"):
                yield from (folder / name).glob(f"**/rollout-{ending}{suffix}")

    def companions(self, transcript: Path) -> Iterator[Path]:
        from effortgate.tracking.harnesses.codex import reader

        return reader.companions(transcript)

    def words_in(self, row: dict[str, Any]) -> Words | None:
        payload = row.get("payload")
        if dig(payload, "type") in ("user_message", "agent_message") and row.get("type") == "event_msg":
            return Words(dig(payload, "type") == "user_message", dig(payload, "message"))
        if dig(payload, "item", "type") in ("UserMessage", "AgentMessage"):
            return Words(dig(payload, "item", "type") == "UserMessage", dig(payload, "item", "content"))
        return None

    def was_read_only(self, transcript: Path) -> bool:
        """A shell command that its sandbox stops from writing just fails, and is not logged as declined."""
        from effortgate.tracking.basics.json_lines import first_object

        start = first_object(transcript, lambda row: row.get("type") == "session_meta")
        turn = first_object(transcript, lambda row: row.get("type") == "turn_context")
        nobody_to_ask = dig(start, "payload", "source") == "exec"
        return bool(nobody_to_ask and dig(turn, "payload", "sandbox_policy", "type") == "read-only")

    def own_files(self, environment: Mapping[str, str]) -> list[OwnFiles]:
        return [OwnFiles(_codex_home(environment), _PAST, ("sessions/**/rollout-*",), ("auth.json",))]

    def with_every_tool(self, command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
        """Its own sandbox would keep commands from the network, and from the caches in the user's folder."""
        if sys.platform == "darwin":  # where one sandbox cannot start inside another
            return [_UNCONFINED[0] if word == "workspace-write" else word for word in command]
        end = command.index("--")
        user = environment.get("HOME") or str(Path.home())
        return [*command[:end], "-c", "sandbox_workspace_write.network_access=true", "--add-dir", user, *command[end:]]

    def starts_own_sandbox(self, command: Sequence[str]) -> bool:
        return not any(word in option for option in options_of(command) for word in _UNCONFINED)

    default_model = "gpt-6.3-astra"

    def chosen_model(self, project: Path) -> str | None:
        return first_setting(_settings_files(project), ("model",))

    def chosen_effort(self, model: str, project: Path) -> str | None:
        return first_setting(_settings_files(project), ("model_reasoning_effort",))

    def lines_for_settings(self, efforts: Mapping[str, str | None], model: str | None) -> list[SettingLine]:
        lines = [SettingLine(_WHERE, f"model = {_toml_string(model)}")] if model else []
        if effort := next(filter(None, efforts.values()), None):
            lines.append(SettingLine(_WHERE, f"model_reasoning_effort = {_toml_string(effort)}", for_every_model=True))
        return lines

    def settings_for(self, model: str, effort: str | None, project: Path, user: bool) -> SettingsEdit:
        own, local = _codex_home(os.environ) / "config.toml", project / ".codex/config.toml"
        values: dict[tuple[str, ...], str] = {("model",): model}
        if effort:
            values["model_reasoning_effort",] = effort
        is_trusted = len(_settings_files(project)) > 1
        if not user:  # that trust is the user's to give
            untrusted = "Codex reads a project's settings only once you trust it. Start `codex` there, and say yes."
            return SettingsEdit(local, values, [] if is_trusted else [untrusted])
        return SettingsEdit(own, values, overriding_files([local] if is_trusted and local != own else [], values))

    def command_line(self, model: str | None, effort: str | None) -> str:
        return shlex.join(["codex", *_flags(model, effort)])

    def unattended_command(
        self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None
    ) -> list[str]:
        """Its sandbox allows any command, and confines what the command may write."""
        return ["codex", "exec", "-s", "workspace-write", "--", prompt]

    def check_command(self, command: Sequence[str], with_lessons: bool = False) -> None:
        settings = [
            found[1] for option in options_of(command) if (found := re.fullmatch(_MODEL_OR_EFFORT_SETTING, option))
        ]
        refuse_own_choice(flag_value(command, "--model", "-m"), *settings)
        refuse_detaching(command, "--cloud", "--remote")
        if "resume" in options_of(command):
            raise resuming_error("try `fork`")
        if with_lessons and not has_placeholder(command, "lessons"):
            raise InputError("put {lessons} in Codex's prompt, where the lessons are to go")

    def build_command(self, command: Sequence[str], order: Order) -> ReadyCommand:
        arguments = fill_placeholders(command, order, self.takes_prompts)
        flags = _flags(
            order.model if leaves_out(command, "model", self.takes_prompts) else None,
            order.effort if leaves_out(command, "effort", self.takes_prompts) else None,
        )
        if place := _place_for_flags(arguments):
            announcement = re.compile(_ID_IN_BANNER + b"|" + _ID_IN_JSON, re.M)
            return ReadyCommand([*arguments[:place], *flags, *arguments[place:]], None, announcement)
        # In the shared background server the session would outlive this command, and its hook would not know of it.
        if "--no-daemon" not in arguments:
            flags.append("--no-daemon")
        return ReadyCommand([arguments[0], *flags, *arguments[1:]], None)

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return "--ephemeral" not in command and not self.needs_hook(command)

    def work_folder(self, command: Sequence[str]) -> str | None:
        return flag_value(command, "--cd", "-C")

    def needs_hook(self, command: Sequence[str]) -> bool:
        return _place_for_flags(command) is None


def _flags(model: str | None, effort: str | None) -> list[str]:
    return (["-m", model] if model else []) + (["-c", f"model_reasoning_effort={effort}"] if effort else [])


def _place_for_flags(command: Sequence[str]) -> int | None:
    """In a command that needs no terminal. `review` takes a model only before its name."""
    for position, argument in enumerate(options_of(command), 1):
        if argument in ("exec", "e"):
            return position + 1
        if argument == "review" and command[position - 1] not in _FLAGS_WITH_NAMES:
            return position
    return None


def _toml_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
