"""gptme's command line. A conversation's name is its session id, and the effort is an environment variable."""

import re
from collections.abc import Sequence

from effortgate.tracking.harnesses.launching import (
    Launch,
    Launcher,
    Order,
    flag_value,
    refuse_own_choice,
    resuming_error,
)

_PROVIDERS = {r"claude-": "anthropic", r"gpt-|o\d": "openai", r"gemini-": "gemini"}


class GptmeLauncher(Launcher):
    stops_on_interrupt = False
    permission_flags = "-n"

    def unattended(self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None) -> list[str]:
        """gptme cannot allow one command and not another, so all that can be limited is its choice of tools."""
        return ["gptme", "-n", "--tools", "read,save,append,patch,shell,complete", "--", prompt]

    def check(self, command: Sequence[str], with_lessons: bool = False) -> None:
        refuse_own_choice(flag_value(command, "--model", "-m"))
        if flag_value(command, "--resume", "-r") is not None:
            raise resuming_error("leave out --resume")

    def build(self, command: Sequence[str], order: Order) -> Launch:
        if flag_value(command, "--model", "-m") == "{model}":
            order = order._replace(model=with_provider(order.model))
        arguments = self.fill(command, order)
        flags = []
        if flag_value(command, "--model", "-m") is None:
            flags += ["-m", with_provider(order.model)]
        own_name = flag_value(arguments, "--name")
        if not own_name:
            flags += ["--name", order.session_id]
        return Launch([arguments[0], *flags, *arguments[1:]], own_name or order.session_id)

    def variables(self, order: Order) -> dict[str, str]:
        return {"GPTME_THINKING_EFFORT": order.effort} if order.effort else {}

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return True

    def work_folder(self, command: Sequence[str]) -> str | None:
        return flag_value(command, "--workspace", "-w")


def with_provider(model: str) -> str:
    """gptme wants `provider/model`, and a model's canonical name leaves its maker out."""
    for family, provider in _PROVIDERS.items():
        if "/" not in model and re.match(family, model):
            return f"{provider}/{model}"
    return model


LAUNCHER = GptmeLauncher()
