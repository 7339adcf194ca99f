"""gptme. Its transcripts are `<logs>/<name>/conversation.jsonl`, and the name is the session's id."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from effortgate.tracking.basics.home import data_folder
from effortgate.tracking.basics.names import with_provider
from effortgate.tracking.harnesses.commands import (
    Order,
    ReadyCommand,
    fill_placeholders,
    flag_value,
    refuse_own_choice,
    resuming_error,
)
from effortgate.tracking.harnesses.harness import (
    Harness,
    OwnFiles,
    SettingLine,
    SettingsEdit,
    Words,
    overriding_files,
    overriding_variables,
)

if TYPE_CHECKING:
    from effortgate.tracking.basics.notices import Notice
    from effortgate.tracking.harnesses.threads import ThreadLog

LOG_NAME = "conversation.jsonl"
_SIDE_FILES = (
    *("events.jsonl", "lesson-emissions.jsonl", "model_selection_trace.json"),
    *("subagent-meta.json", "lossless.jsonl", "compaction.jsonl"),
)
_WHERE = "in your shell's profile"
_EFFORT_VARIABLE = "GPTME_THINKING_EFFORT"
_PROJECT_FILES = ("gptme.toml", ".github/gptme.toml")
_OTHERS_KEYS = frozenset(("id", "message_id", "model", "session_id", "tool_call_id", "tool_calls", "type", "usage"))
"""Many clients' messages have a role, a content and a timestamp. None of gptme's has any of these."""


def _logs_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("GPTME_LOGS_HOME") or data_folder("gptme") / "logs").expanduser()


class Gptme(Harness):
    name = "gptme"
    title = "gptme"
    program = "gptme"
    folder_variables = ("GPTME_LOGS_HOME",)
    side_files: ClassVar = {LOG_NAME: _SIDE_FILES}
    has_price_table = True
    logs_replies_late = True
    stops_on_interrupt = False
    permission_flags = "-n"

    def recognises(self, row: dict[str, Any]) -> bool:
        return {"role", "content", "timestamp"} <= row.keys() and _OTHERS_KEYS.isdisjoint(row)

    def read(self, path: Path) -> "Iterator[ThreadLog | Notice]":
        from effortgate.tracking.harnesses.gptme import reader

        return reader.read(path, LOG_NAME)

    def usual_files(self, session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
        return _logs_folder(environment).glob(f"{session_id}/{LOG_NAME}")

    def own_files(self, environment: Mapping[str, str]) -> list[OwnFiles]:
        logs = OwnFiles(_logs_folder(environment), ("*",), ("*/*.json*",), variable="GPTME_LOGS_HOME")
        return [OwnFiles(data_folder("gptme"), ("*",)), logs]

    def companions(self, transcript: Path) -> Iterator[Path]:
        from effortgate.tracking.harnesses.gptme import reader

        return reader.companions(transcript, LOG_NAME)

    def words_in(self, row: dict[str, Any]) -> Words | None:
        if row.get("role") not in ("user", "assistant"):
            return None
        return Words(row["role"] == "user", row.get("content"))

    def may_guess_cost(self, model: str) -> bool:
        """For OpenRouter's models gptme asks for today's prices. For all others it has a table."""
        return not model.startswith("openrouter/")

    def lines_for_settings(self, efforts: Mapping[str, str | None], model: str | None) -> list[SettingLine]:
        lines = [SettingLine(_WHERE, f"export GPTME_MODEL={shlex.quote(_with_provider(model))}")] if model else []
        if effort := next(filter(None, efforts.values()), None):
            lines.append(SettingLine(_WHERE, f"export {_EFFORT_VARIABLE}={shlex.quote(effort)}", for_every_model=True))
        return lines

    def settings_for(self, model: str, effort: str | None, project: Path, user: bool) -> SettingsEdit:
        # It reads a project's gptme.local.toml only beside a gptme.toml.
        shared = next((path for name in _PROJECT_FILES if (path := project / name).exists()), None)
        local = shared.with_name("gptme.local.toml") if shared else project / "gptme.toml"
        variables = {"MODEL": _with_provider(model)} | ({"THINKING_EFFORT": effort} if effort else {})
        values: dict[tuple[str, ...], str] = {("env", name): value for name, value in variables.items()}
        in_shell = {prefix + name: value for name, value in variables.items() for prefix in ("GPTME_", "")}
        cautions = overriding_variables(in_shell)
        if not user:
            return SettingsEdit(local, values, cautions)
        cautions += overriding_files([shared, local] if shared else [], values)
        values["models", "default"] = values.pop(("env", "MODEL"))  # among the user's settings, this one wins
        return SettingsEdit(Path.home() / ".config/gptme/config.local.toml", values, cautions)

    def command_line(self, model: str | None, effort: str | None) -> str:
        command = shlex.join(["gptme", "-m", _with_provider(model)]) if model else "gptme"
        return f"{_EFFORT_VARIABLE}={shlex.quote(effort)} {command}" if effort else command

    def unattended_command(
        self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None
    ) -> list[str]:
        """gptme cannot allow one command and not another, so all that can be limited is its choice of tools."""
        return ["gptme", "-n", "--tools", "read,save,append,patch,shell,complete", "--", prompt]

    def check_command(self, command: Sequence[str], with_lessons: bool = False) -> None:
        refuse_own_choice(flag_value(command, "--model", "-m"))
        if flag_value(command, "--resume", "-r") is not None:
            raise resuming_error("leave out --resume")

    def build_command(self, command: Sequence[str], order: Order) -> ReadyCommand:
        if flag_value(command, "--model", "-m") == "{model}":
            order = order._replace(model=_with_provider(order.model))
        arguments = fill_placeholders(command, order, self.takes_prompts)
        flags = []
        if flag_value(command, "--model", "-m") is None:
            flags += ["-m", _with_provider(order.model)]
        own_name = flag_value(arguments, "--name")
        if not own_name:
            flags += ["--name", order.session_id]
        return ReadyCommand([arguments[0], *flags, *arguments[1:]], own_name or order.session_id)

    def variables(self, order: Order) -> dict[str, str]:
        return {_EFFORT_VARIABLE: order.effort} if order.effort else {}

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return True

    def work_folder(self, command: Sequence[str]) -> str | None:
        return flag_value(command, "--workspace", "-w")


def _with_provider(model: str) -> str:
    return with_provider(model, google="gemini")
