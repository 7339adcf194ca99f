"""Claude Code's command line."""

import re
from collections.abc import Sequence

from effortgate.tracking.harnesses.launching import (
    Launch,
    Launcher,
    Order,
    flag_value,
    refuse_detaching,
    refuse_own_choice,
    resuming_error,
)

_SYSTEM_PROMPT = "--append-system-prompt"


class ClaudeCodeLauncher(Launcher):
    takes_prompts = True
    permission_flags = "--permission-mode acceptEdits"
    has_cost_limit = True

    def unattended(self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None) -> list[str]:
        command = ["claude", "-p", "--permission-mode", "acceptEdits"]
        if test_commands:
            command += ["--allowedTools", *(rule for test in test_commands for rule in _rules_allowing(test))]
        if cost_limit is not None:
            command += ["--max-budget-usd", f"{cost_limit:g}"]
        return [*command, "--", prompt]

    def check(self, command: Sequence[str], with_lessons: bool = False) -> None:
        refuse_own_choice(flag_value(command, "--model", "-m"), flag_value(command, "--effort"))
        refuse_detaching(command, "--bg", "--background", "--cloud")
        resumes = flag_value(command, "--resume", "-r", "--continue", "-c", "--from-pr", "--teleport") is not None
        if resumes and "--fork-session" not in command:
            raise resuming_error("try --fork-session")

    def build(self, command: Sequence[str], order: Order) -> Launch:
        arguments = self.fill(command, order)
        flags = []
        if self.lacks(command, "model"):
            flags += ["--model", order.model]
        if order.effort and self.lacks(command, "effort"):
            flags += ["--effort", order.effort]
        if order.lessons and self.lacks(command, "lessons"):
            if _SYSTEM_PROMPT in arguments[:-1]:  # only one of two such flags would count
                arguments[arguments.index(_SYSTEM_PROMPT) + 1] += f"\n\n{order.lessons}"
            else:
                flags += [_SYSTEM_PROMPT, order.lessons]
        own_id = flag_value(arguments, "--session-id")
        if not own_id:
            flags += ["--session-id", order.session_id]
        return Launch([arguments[0], *flags, *arguments[1:]], own_id or order.session_id)

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return "--no-session-persistence" not in command


def _rules_allowing(test_command: str) -> list[str]:
    """Claude Code matches each part of a compound command by itself. ` *` allows any further arguments, or none."""
    parts = re.split(r"&&|\|\||[;|]", test_command)
    return [f"Bash({part.strip()} *)" for part in parts if part.strip()]


LAUNCHER = ClaudeCodeLauncher()
