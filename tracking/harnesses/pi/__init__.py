"""Pi. Its transcripts are `~/.pi/agent/sessions/<folder>/<time>_<session id>.jsonl`."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import with_provider
from effortgate.tracking.harnesses.commands import (
    Order,
    ReadyCommand,
    fill_placeholders,
    flag_value,
    leaves_out,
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
    user_folder,
)

if TYPE_CHECKING:
    from effortgate.tracking.basics.notices import Notice
    from effortgate.tracking.harnesses.threads import ThreadLog

_WHERE = "into the object in ~/.pi/agent/settings.json"
_SESSIONS_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"
_CHATGPT = "openai-codex"
"""The provider of a subscription. A model's canonical name does not tell it from OpenAI's API."""
_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_EXTENSION = """\
export default function (pi) {
  pi.on("session_shutdown", (event, { sessionManager }) => {
    const transcript_path = sessionManager.getSessionFile() ?? null;
    report({ session_id: sessionManager.getSessionId(), transcript_path, reason: event.reason });
  });
}
"""


def _agent_folder(environment: Mapping[str, str]) -> Path:
    return user_folder(environment, "PI_CODING_AGENT_DIR", ".pi/agent")


def _other_sessions_folder(environment: Mapping[str, str]) -> Path | None:
    """One that is relative lies in each project, so it is not among the usual ones."""
    from effortgate.tracking.basics.settings_text import value_in

    named = environment.get(_SESSIONS_VARIABLE) or value_in(_agent_folder(environment) / "settings.json", "sessionDir")
    folder = Path(named).expanduser() if isinstance(named, str) else Path()
    return folder if folder.is_absolute() else None


class Pi(Harness):
    name = "pi"
    title = "Pi"
    program = "pi"
    spellings = ("pi-coding-agent",)
    hook = Hook(
        lambda: _agent_folder(os.environ) / "extensions" / "effortgate.js",
        idle_reasons=("quit", "reload", "new", "resume", "fork"),
        script=_EXTENSION,
    )
    folder_variables = ("PI_CODING_AGENT_DIR", _SESSIONS_VARIABLE, "HOME")
    has_price_table = True
    knows_new_models = True
    takes_prompts = True

    def recognises(self, row: dict[str, Any]) -> bool:
        return row.get("type") == "session" and {"id", "timestamp", "cwd"} <= row.keys()

    def read(self, path: Path) -> "Iterator[ThreadLog | Notice]":
        from effortgate.tracking.harnesses.pi import reader

        return reader.read(path)

    def usual_files(self, session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
        yield from _agent_folder(environment).glob(f"sessions/*/*_{session_id}.jsonl")
        if other := _other_sessions_folder(environment):
            yield from other.glob(f"*_{session_id}.jsonl")

    def own_files(self, environment: Mapping[str, str]) -> list[OwnFiles]:
        own = OwnFiles(_agent_folder(environment), ("sessions", "*.log", "*.lock"), ("sessions/*/*",), ("auth.json",))
        other = _other_sessions_folder(environment)
        return [own, OwnFiles(other, ("*",), ("*.jsonl",), variable=_SESSIONS_VARIABLE)] if other else [own]

    def words_in(self, row: dict[str, Any]) -> Words | None:
        message = row.get("message")
        if not isinstance(message, dict) or message.get("role") not in ("user", "assistant"):
            return None
        return Words(message["role"] == "user", message.get("content"))

    def may_guess_cost(self, model: str) -> bool:
        """A model that it lacks gets its provider's default price. With other providers a tier may explain a gap."""
        return model.startswith("anthropic/")

    def lines_for_settings(self, efforts: Mapping[str, str | None], model: str | None) -> list[SettingLine]:
        lines = [SettingLine(_WHERE, f'"{key}": {json.dumps(value)}') for key, value in _defaults(model).items()]
        if levels := {with_provider(name): _level(effort) for name, effort in efforts.items() if effort}:
            lines.append(SettingLine(_WHERE, f'"modelThinkingLevels": {json.dumps(levels)}'))
        return lines

    def settings_for(self, model: str, effort: str | None, project: Path, user: bool) -> SettingsEdit | None:
        from effortgate.tracking.basics.settings_text import value_in

        if "/" not in with_provider(model) or (effort and _level(effort) not in _LEVELS):
            return None
        agent, local = _agent_folder(os.environ), project / ".pi/settings.json"
        provider = value_in(local, "defaultProvider") or value_in(agent / "settings.json", "defaultProvider")
        if provider == _CHATGPT and "/" not in model and with_provider(model).startswith("openai/"):
            model = f"{_CHATGPT}/{model}"
        values: dict[tuple[str, ...], str] = {(key,): value for key, value in _defaults(model).items()}
        if effort:
            values["modelThinkingLevels", with_provider(model)] = _level(effort)
        if user:
            return SettingsEdit(agent / "settings.json", values, overriding_files([local], values))
        decisions = (value_in(agent / "trust.json", str(folder)) for folder in (project, *project.parents))
        by_default = value_in(agent / "settings.json", "defaultProjectTrust") == "always"
        is_trusted = next((decision for decision in decisions if decision is not None), by_default)
        untrusted = "Pi reads a project's settings only once you trust it. Start `pi` there, and say yes."
        return SettingsEdit(local, values, [] if is_trusted else [untrusted])

    def command_line(self, model: str | None, effort: str | None) -> str:
        return shlex.join(["pi", *_flags(model, effort)])

    def unattended_command(
        self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None
    ) -> list[str]:
        """Pi asks for no permission, and cannot allow one command and not another."""
        return ["pi", "-p", "--", prompt]

    def check_command(self, command: Sequence[str], with_lessons: bool = False) -> None:
        refuse_own_choice(flag_value(command, "--model"), flag_value(command, "--thinking"))
        if flag_value(command, "--continue", "-c", "--resume", "-r", "--session") is not None:
            raise resuming_error("try --fork")
        for flag, variable in (
            ("--session-dir", _SESSIONS_VARIABLE),
            ("--agent-dir", "PI_CODING_AGENT_DIR"),
        ):
            if flag_value(command, flag) is not None:
                raise InputError(f"with {flag} the transcript could not be found; set {variable} instead")

    def build_command(self, command: Sequence[str], order: Order) -> ReadyCommand:
        order = order._replace(effort=_level(order.effort) if order.effort else None)
        arguments = fill_placeholders(command, order, self.takes_prompts)
        flags = _flags(
            order.model if leaves_out(command, "model", self.takes_prompts) else None,
            order.effort if leaves_out(command, "effort", self.takes_prompts) else None,
        )
        if order.lessons and leaves_out(command, "lessons", self.takes_prompts):
            flags += ["--append-system-prompt", order.lessons]
        own_id = flag_value(arguments, "--session-id")
        if not own_id:
            flags += ["--session-id", order.session_id]
        return ReadyCommand([arguments[0], *flags, *arguments[1:]], own_id or order.session_id)

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return "--no-session" not in command

    def needs_hook(self, command: Sequence[str]) -> bool:
        """In its terminal UI, `/new` begins a session whose log does not name the first."""
        return flag_value(command, "--print", "-p") is None and flag_value(command, "--mode") != "json"


def _level(effort: str) -> str:
    return "off" if effort == "none" else effort


def _flags(model: str | None, effort: str | None) -> list[str]:
    """Given no provider, Pi takes the one that the user is logged in to, and refuses a model that it does not know."""
    return (["--model", model] if model else []) + (["--thinking", _level(effort)] if effort else [])


def _defaults(model: str | None) -> dict[str, str]:
    if model is None:
        return {}
    provider, _, name = with_provider(model).partition("/")
    return {"defaultProvider": provider, "defaultModel": name} if name else {"defaultModel": model}
