"""What a harness's launcher is. As it stands it launches any program, by filling in placeholders."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted

_PLACEHOLDER = re.compile(r"\{(model|effort|session_id|category|lessons|prompt)\}")


class Order(NamedTuple):
    """What a session is to run with. Each field is also a placeholder of the same name."""

    model: str
    effort: str | None
    session_id: str
    category: str
    lessons: str = ""
    prompt: str | None = None
    """Without one, `{prompt}` is left as it is."""


class Launch(NamedTuple):
    """A command that is ready to start."""

    arguments: list[str]
    session_id: str | None
    """None where the agent chooses its own."""
    announcement: re.Pattern[bytes] | None = None
    """Finds the id that the agent chose in its output. The id is the last group that matched."""


class Launcher:
    """Turns a user's command into one that runs an order. A harness overrides what it knows better."""

    takes_prompts = False
    """Whether an argument with spaces in it is a prompt, whose own braces are not placeholders."""

    stops_on_interrupt = True
    """Whether Ctrl-C ends it. If not, it is told to terminate."""
    permission_flags: str | None = None
    """What a command needs to edit files with nobody there to allow it, as a user would type it."""
    has_cost_limit = False
    """Whether `unattended` can pass a cost limit on."""

    def unattended(self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None) -> list[str]:
        """A command that works on a prompt alone, with the least permission that lets it edit and run the tests.

        `test_commands` are shell commands, which it may also run with more arguments. `cost_limit` is in dollars.
        Pass `{prompt}` as the prompt, and its text in the order, so that braces in the text stay as they are.
        """
        raise InputError("the flags of this harness are not known: give its whole command after `--`")

    def check(self, command: Sequence[str], with_lessons: bool = False) -> None:
        """Refuse a command that would silently undo the order, or credit it with another's work."""

    def build(self, command: Sequence[str], order: Order) -> Launch:
        return Launch(self.fill(command, order), order.session_id)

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
        """Whether only the harness's hook can say which session the command started."""
        return False

    def was_read_only(self, transcript: Path) -> bool:
        """Whether a session could write nothing, for a harness that does not log every edit that this stops."""
        return False

    def lacks(self, command: Sequence[str], name: str) -> bool:
        """Whether the command leaves it to the launcher to pass this field of the order."""
        return not any(f"{{{name}}}" in argument and self._fills(argument, name) for argument in command)

    def fill(self, command: Sequence[str], order: Order) -> list[str]:
        """Fill in the placeholders. Where there is no effort, the option that would carry it is left out."""
        arguments = [command[0]]
        for argument in command[1:]:
            if order.effort is None and "{effort}" in argument and not _has_spaces(argument):
                _leave_out(argument, arguments, order)
            else:
                arguments.append(self._filled(argument, order))
        return arguments

    def _filled(self, argument: str, order: Order) -> str:
        def value(placeholder: re.Match[str]) -> str:
            name = placeholder[1]
            if not self._fills(argument, name) or (name == "prompt" and order.prompt is None):
                return placeholder[0]
            return getattr(order, name) or ""

        return _PLACEHOLDER.sub(value, argument)

    def _fills(self, argument: str, name: str) -> bool:
        is_prompt = self.takes_prompts and _has_spaces(argument)
        return not is_prompt or name in ("lessons", "prompt")


def has_placeholder(command: Sequence[str], name: str) -> bool:
    return any(f"{{{name}}}" in argument for argument in command)


def options_of(command: Sequence[str]) -> list[str]:
    """The arguments that may be flags: those after the program and before any `--`."""
    return list(command[1 : command.index("--")] if "--" in command else command[1:])


def flag_value(command: Sequence[str], *flags: str) -> str | None:
    """The value of the first of these flags: an empty text if it has none, and None without the flag."""
    options = options_of(command)
    for argument, following in zip(options, [*options[1:], ""], strict=False):
        flag, equals, value = argument.partition("=")
        if flag in flags:
            return value if equals else following
        if argument[:2] in flags and not _has_spaces(argument):  # as in `-mgpt-5.5`
            return argument[2:]
    return None


def refuse_own_choice(*values: str | None) -> None:
    """Refuse a model or an effort that the command gives by itself, and not through a placeholder."""
    for value in values:
        if value is not None and not _PLACEHOLDER.search(value):
            raise InputError(
                f"the command sets the model or effort itself ({quoted(value)}); leave that to `run`, with --arm"
            )


def refuse_detaching(command: Sequence[str], *flags: str) -> None:
    """Refuse a flag with which the command returns before the work is done, or has it done elsewhere."""
    for flag in flags:
        if flag_value(command, flag) is not None:
            raise InputError(f"with {flag} the work goes on outside the command, so `run` cannot follow it")


def resuming_error(advice: str) -> InputError:
    return InputError(f"`run` starts a new session: resuming one would put a second arm in it ({advice})")


def _has_spaces(argument: str) -> bool:
    return re.search(r"\s", argument) is not None


def _leave_out(argument: str, earlier: list[str], order: Order) -> None:
    """Drop an argument that holds `{effort}`, and from the earlier ones the flag whose value it was."""
    if len(_PLACEHOLDER.findall(argument)) > 1:
        raise InputError(f"the arm of {order.model} has no effort, and {quoted(argument)} cannot be left out for it")
    is_value = not argument.startswith("-")
    if is_value and earlier[-1] != "--" and re.fullmatch(r"--?[\w-]+", earlier[-1]):
        earlier.pop()
