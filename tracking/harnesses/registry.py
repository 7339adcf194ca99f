"""The harnesses that effortgate knows. Every command imports this, so it imports nothing slow."""

import re
from collections.abc import Iterator
from functools import cache

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import plain_name
from effortgate.tracking.harnesses.claude_code import ClaudeCode
from effortgate.tracking.harnesses.codex import Codex
from effortgate.tracking.harnesses.copilot import Copilot
from effortgate.tracking.harnesses.gptme import Gptme
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.opencode import OpenCode
from effortgate.tracking.harnesses.pi import Pi

HARNESSES: tuple[Harness, ...] = (
    ClaudeCode(),
    Codex(),
    Gptme(),
    Pi(),
    OpenCode(),
    Copilot(),
)
"""To add one, write its subclass of `Harness` and list it here."""
ENTRY_POINTS = "effortgate.harnesses"
"""The group under which another package names its subclasses of `Harness`."""
GENERIC = Harness()
"""Stands for any other program."""


def known_harnesses() -> tuple[Harness, ...]:
    return HARNESSES + _from_other_packages()


def _each_harness() -> Iterator[Harness]:
    """Looking through the installed packages is slow, so it waits until our own have been passed over."""
    yield from HARNESSES
    yield from _from_other_packages()


@cache
def _from_other_packages() -> tuple[Harness, ...]:
    """One that is broken is left out with a warning, so that it cannot stop the logging of the others."""
    from importlib.metadata import entry_points

    found: list[Harness] = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            found.append(_checked(entry.load(), [GENERIC, *HARNESSES, *found]))
        except Exception as error:
            from effortgate.tracking.basics.notices import logger

            logger.warning("the harness %s of another package is left out: %s", entry.value, error)
    return tuple(found)


def _checked(kind: object, earlier: list[Harness]) -> Harness:
    if not (isinstance(kind, type) and issubclass(kind, Harness)):
        raise TypeError("it is not a subclass of Harness")
    harness = kind()
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", harness.name):
        raise ValueError(f"its name {quoted(harness.name)} is not one word in lower case")
    if any(_spellings(other) & _spellings(harness) for other in earlier):
        raise ValueError(f"its name {quoted(harness.name)}, or a spelling of it, is taken")
    return harness


def harness_named(name: str | None) -> Harness:
    """The harness with this canonical name, or else the generic one."""
    for harness in _each_harness():
        if harness.name == name:
            return harness
    return GENERIC


def harness_of_program(program: str) -> Harness | None:
    """The known harness that a command's first word starts."""
    name = re.split(r"[/\\]", program)[-1].lower().removesuffix(".exe").removesuffix(".cmd")
    return next((harness for harness in _each_harness() if harness.program == name), None)


def hooked_harnesses() -> list[Harness]:
    """Those that can report the end of a session. `hook install` takes the first unless it is told otherwise."""
    return [harness for harness in known_harnesses() if harness.hook]


def canonical_harness(name: str) -> str:
    """One spelling for each harness. An unknown one keeps its name, in lower case."""
    lowered = plain_name(name).lower()
    if not lowered or ":" in lowered:
        raise InputError(f"harness {quoted(name)} must not be empty or contain ':'")
    spelling = _without_separators(lowered)
    return next((harness.name for harness in _each_harness() if spelling in _spellings(harness)), lowered)


@cache
def _spellings(harness: Harness) -> frozenset[str]:
    return frozenset(map(_without_separators, (harness.name, *harness.spellings)))


def _without_separators(name: str) -> str:
    return re.sub(r"[-_ ]", "", name)
