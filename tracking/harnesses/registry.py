"""The harnesses that effortgate knows. Every command imports this, so it imports nothing slow."""

import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import plain_name
from effortgate.tracking.harnesses import generic
from effortgate.tracking.harnesses.harness import Harness

if TYPE_CHECKING:
    from effortgate.tracking.harnesses.launching import Launcher

FOLDERS = (
    "claude_code",
    "codex",
    "gptme",
)
"""To add a harness, write its folder beside these and list it here. `Harness` says what the folder holds."""


@cache
def known_harnesses() -> tuple[Harness, ...]:
    return tuple(import_module(f"{__package__}.{folder}").HARNESS for folder in FOLDERS)


def harness_named(name: str | None) -> Harness:
    """The harness with this canonical name, or else the generic one."""
    for harness in known_harnesses():
        if harness.name == name:
            return harness
    return generic.HARNESS


def harness_of_program(program: str) -> Harness | None:
    """The known harness that a command's first word starts."""
    name = re.split(r"[/\\]", program)[-1].lower().removesuffix(".exe").removesuffix(".cmd")
    return next((harness for harness in known_harnesses() if harness.program == name), None)


def launcher_of(harness: Harness | None) -> "Launcher":
    """A harness's own launcher, or else the one for any program."""
    from effortgate.tracking.harnesses.generic.launch import LAUNCHER

    return (harness.launcher if harness else None) or LAUNCHER


def permission_advice(name: str | None) -> str:
    """A sentence on how to let a harness edit files with nobody there to allow it."""
    harness = harness_named(name)
    if flags := launcher_of(harness).permission_flags:
        return f"To edit files unattended, {harness.title} needs `{flags}`."
    return "Give the agent permission to edit files."


def hooked_harnesses() -> list[Harness]:
    """Those that can report the end of a session. `hook install` takes the first unless it is told otherwise."""
    return [harness for harness in known_harnesses() if harness.hook]


def canonical_harness(name: str) -> str:
    """One spelling for each harness. An unknown one keeps its name, in lower case."""
    lowered = plain_name(name).lower()
    if not lowered or ":" in lowered:
        raise InputError(f"harness {quoted(name)} must not be empty or contain ':'")
    return _names_by_spelling(known_harnesses()).get(_without_separators(lowered), lowered)


def default_effort(harness: str, model: str) -> str | None:
    """The built-in effort that a harness runs a model at when none is asked for, if that is known."""
    return _default_effort(harness_named(harness), model)


@cache
def _default_effort(harness: Harness, model: str) -> str | None:
    """Asked once for every session, and looking for a harness's part reads the disk."""
    return harness.default_effort(model)


@cache
def _names_by_spelling(harnesses: tuple[Harness, ...]) -> dict[str, str]:
    return {
        _without_separators(spelling): harness.name
        for harness in harnesses
        for spelling in (harness.name, *harness.spellings)
    }


def _without_separators(name: str) -> str:
    return re.sub(r"[-_ ]", "", name)
