"""Codex's command line. Codex chooses the session's id: `codex exec` prints it, and the terminal UI tells its hook."""

import re
from collections.abc import Sequence
from pathlib import Path

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import first_object
from effortgate.tracking.harnesses.codex.rows import dig
from effortgate.tracking.harnesses.launching import (
    Launch,
    Launcher,
    Order,
    flag_value,
    has_placeholder,
    options_of,
    refuse_detaching,
    refuse_own_choice,
    resuming_error,
)

_MODEL_OR_EFFORT_SETTING = re.compile(r"(?:-c=?|--config=)?model(?:_reasoning_effort)? ?=(.*)")
_COLOUR = rb"(?:\x1b\[[0-9;]*m)*"
_ID_IN_BANNER = rb"^" + _COLOUR + rb"session id:" + _COLOUR + rb" +([\w-]+)\r?\n"
_ID_IN_JSON = rb'^\{[^\n]*?"thread_id": ?"([\w-]+)"'
_ANNOUNCEMENT = re.compile(_ID_IN_BANNER + b"|" + _ID_IN_JSON, re.M)


class CodexLauncher(Launcher):
    takes_prompts = True
    permission_flags = "-s workspace-write"

    def unattended(self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None) -> list[str]:
        """Its sandbox allows any command, and confines what the command may write."""
        return ["codex", "exec", "-s", "workspace-write", "--", prompt]

    def check(self, command: Sequence[str], with_lessons: bool = False) -> None:
        settings = [found[1] for found in map(_MODEL_OR_EFFORT_SETTING.fullmatch, options_of(command)) if found]
        refuse_own_choice(flag_value(command, "--model", "-m"), *settings)
        refuse_detaching(command, "--cloud", "--remote")
        if "resume" in options_of(command):
            raise resuming_error("try `fork`")
        if with_lessons and not has_placeholder(command, "lessons"):
            raise InputError("put {lessons} in Codex's prompt, where the lessons are to go")

    def build(self, command: Sequence[str], order: Order) -> Launch:
        arguments = self.fill(command, order)
        flags = []
        if self.lacks(command, "model"):
            flags += ["-m", order.model]
        if order.effort and self.lacks(command, "effort"):
            flags += ["-c", f"model_reasoning_effort={order.effort}"]
        after_exec = _position_after_exec(arguments)
        if after_exec:
            return Launch([*arguments[:after_exec], *flags, *arguments[after_exec:]], None, _ANNOUNCEMENT)
        # In the shared background server the session would outlive this command, and its hook would not know of it.
        if "--no-daemon" not in arguments:
            flags.append("--no-daemon")
        return Launch([arguments[0], *flags, *arguments[1:]], None)

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return "--ephemeral" not in command and not self.needs_hook(command)

    def work_folder(self, command: Sequence[str]) -> str | None:
        return flag_value(command, "--cd", "-C")

    def needs_hook(self, command: Sequence[str]) -> bool:
        return _position_after_exec(command) is None

    def was_read_only(self, transcript: Path) -> bool:
        """A shell command that its sandbox stops from writing just fails, and is not logged as declined."""
        start = first_object(transcript, lambda row: row.get("type") == "session_meta")
        turn = first_object(transcript, lambda row: row.get("type") == "turn_context")
        nobody_to_ask = dig(start, "payload", "source") == "exec"
        return bool(nobody_to_ask and dig(turn, "payload", "sandbox_policy", "type") == "read-only")


def _position_after_exec(command: Sequence[str]) -> int | None:
    for position, argument in enumerate(options_of(command), 1):
        if argument in ("exec", "e"):
            return position + 1
    return None


LAUNCHER = CodexLauncher()
