"""A harness's command line: finding its flags, and filling in its placeholders. The hook imports this."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted

_PLACEHOLDER = r"\{(model|effort|session_id|category|lessons|prompt)\}"


class Order(NamedTuple):
    """What a session is to run with. Each field is also a placeholder of the same name."""

    model: str
    effort: str | None
    session_id: str
    category: str
    lessons: str = ""
    prompt: str | None = None
    """Without one, `{prompt}` is left as it is."""


class ReadyCommand(NamedTuple):
    """A command that is ready to start."""

    arguments: list[str]
    session_id: str | None
    """None where the agent chooses its own."""
    announcement: re.Pattern[bytes] | None = None
    """Finds the id that the agent chose in its output. The id is the last group that matched."""


def fill_placeholders(command: Sequence[str], order: Order, takes_prompts: bool) -> list[str]:
    """Where there is no effort, the option that would carry it is left out."""
    arguments = [command[0]]
    for argument in command[1:]:
        if order.effort is None and "{effort}" in argument and not _has_spaces(argument):
            _drop_effort(argument, arguments, order)
        else:
            arguments.append(_filled(argument, order, takes_prompts))
    return arguments


def leaves_out(command: Sequence[str], name: str, takes_prompts: bool) -> bool:
    """Whether the command leaves it to a flag of ours to pass this field of the order."""
    return not any(f"{{{name}}}" in argument and _is_filled(argument, name, takes_prompts) for argument in command)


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
        if value is not None and not re.search(_PLACEHOLDER, value):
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


def _filled(argument: str, order: Order, takes_prompts: bool) -> str:
    def value(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        if not _is_filled(argument, name, takes_prompts) or (name == "prompt" and order.prompt is None):
            return placeholder[0]
        return getattr(order, name) or ""

    return re.sub(_PLACEHOLDER, value, argument)


def _is_filled(argument: str, name: str, takes_prompts: bool) -> bool:
    is_prompt = takes_prompts and _has_spaces(argument)
    return not is_prompt or name in ("lessons", "prompt")


def _has_spaces(argument: str) -> bool:
    return re.search(r"\s", argument) is not None


def _drop_effort(argument: str, earlier: list[str], order: Order) -> None:
    """Drop an argument that holds `{effort}`, and from the earlier ones the flag whose value it was."""
    if len(re.findall(_PLACEHOLDER, argument)) > 1:
        raise InputError(f"the arm of {order.model} has no effort, and {quoted(argument)} cannot be left out for it")
    is_value = not argument.startswith("-")
    if is_value and earlier[-1] != "--" and re.fullmatch(r"--?[\w-]+", earlier[-1]):
        earlier.pop()
