"""Turning a selection and a user's command into the arguments and environment of an agent."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.routing.selection import Selection
from effortgate.tracking.basics.errors import InputError, quoted

_PLACEHOLDER = re.compile(r"\{(model|effort|session_id|category|lessons)\}")


class Launch(NamedTuple):
    arguments: list[str]
    session_id: str | None
    """None where the agent chooses its own."""
    announces_id: bool = False
    """Whether it prints the id that it chose."""


def harness_of(command: Sequence[str]) -> str | None:
    """The harness whose flags are known, if the command is one."""
    program = Path(command[0]).name.lower().removesuffix(".exe").removesuffix(".cmd")
    if program == "codex" and not {"exec", "e"} & set(command[1:]):
        raise InputError("only `codex exec` can be run: an interactive Codex does not say which session is its own")
    return {"claude": "claude-code", "codex": "codex"}.get(program)


def _value(command: Sequence[str], *flags: str) -> str | None:
    """A flag's value, or an empty text if it has none."""
    options = list(command[1 : command.index("--")] if "--" in command else command[1:])
    for argument, following in zip(options, [*options[1:], ""], strict=False):
        flag, equals, value = argument.partition("=")
        if flag in flags:
            return value if equals else following
    return None


def check_command(command: Sequence[str]) -> None:
    """Refuse a flag that would silently undo the selection, or credit it with another's work."""
    harness = harness_of(command)
    if harness is None:
        return
    settings = (
        found[1]
        for a in command
        if (found := re.fullmatch(r"(?:-c=?|--config=)?model(?:_reasoning_effort)? ?=(.*)", a))
    )
    for value in (_value(command, "--model", "-m"), _value(command, "--effort"), *settings):
        if value is not None and not _PLACEHOLDER.search(value):
            raise InputError(
                f"the command sets the model or effort itself ({quoted(value)}); leave that to `run`, with --arm"
            )
    resumes = _value(command, "--resume", "-r", "--continue", "-c") is not None and "--fork-session" not in command
    if resumes if harness == "claude-code" else "resume" in command:
        raise InputError("`run` starts a new session: resuming one would put a second arm in it (try --fork-session)")


def build(command: Sequence[str], selection: Selection, session_id: str, lessons: str) -> Launch:
    harness = harness_of(command)
    fills = {"model": selection.model, "effort": selection.effort, "session_id": session_id}
    fills |= {"category": selection.category, "lessons": lessons}
    arguments = [command[0]]
    for argument in command[1:]:
        if harness and re.search(r"\s", argument):  # a prompt's own braces are not placeholders
            arguments.append(argument.replace("{lessons}", lessons))
        elif "{effort}" in argument and selection.effort is None and not re.search(r"\s", argument):
            if len(_PLACEHOLDER.findall(argument)) > 1:
                raise InputError(f"{selection.arm} has no effort, and {quoted(argument)} cannot be left out for it")
            if not argument.startswith("-") and re.fullmatch(r"--?[\w-]+", arguments[-1]) and arguments[-1] != "--":
                arguments.pop()
        else:
            arguments.append(_PLACEHOLDER.sub(lambda found: fills[found[1]] or "", argument))
    if harness is None:
        return Launch(arguments, session_id)

    def lacks(name: str) -> bool:
        return not any(f"{{{name}}}" in a for a in command if name == "lessons" or not re.search(r"\s", a))

    flags = ["--model" if harness == "claude-code" else "-m", selection.model] if lacks("model") else []
    if harness == "codex":
        flags += ["-c", f"model_reasoning_effort={selection.effort}"] if selection.effort and lacks("effort") else []
        at = next(index for index, argument in enumerate(arguments) if index and argument in ("exec", "e")) + 1
        return Launch([*arguments[:at], *flags, *arguments[at:]], None, announces_id=True)

    flags += ["--effort", selection.effort] if selection.effort and lacks("effort") else []
    if lessons and lacks("lessons"):
        if "--append-system-prompt" in arguments[:-1]:  # only one of two such flags would count
            arguments[arguments.index("--append-system-prompt") + 1] += f"\n\n{lessons}"
        else:
            flags += ["--append-system-prompt", lessons]
    own_id = _value(arguments, "--session-id")
    flags += [] if own_id else ["--session-id", session_id]
    return Launch([arguments[0], *flags, *arguments[1:]], own_id or session_id)


def selection_variables(selection: Selection) -> dict[str, str]:
    """An unknown effort is empty."""
    fields = ("assignment", "category", "harness", "model", "effort", "experiment")
    variables = {f"EFFORTGATE_{name.upper()}": getattr(selection, name) or "" for name in fields}
    return variables | {f"EFFORTGATE_TAG_{re.sub(r'[^A-Z0-9]', '_', k.upper())}": v for k, v in selection.tags.items()}


def environment(selection: Selection, more: Mapping[str, str]) -> dict[str, str]:
    result = {**os.environ, **selection_variables(selection), **more}
    if selection.harness == "gptme" and selection.effort:
        result["GPTME_THINKING_EFFORT"] = selection.effort
    return result
