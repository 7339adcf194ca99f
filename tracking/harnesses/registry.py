"""The harnesses that effortgate knows. Every command imports this, so it imports nothing slow."""

import re
from functools import cache

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import plain_name
from effortgate.tracking.harnesses.claude_code import ClaudeCode
from effortgate.tracking.harnesses.codex import Codex
from effortgate.tracking.harnesses.gptme import Gptme
from effortgate.tracking.harnesses.harness import Harness

HARNESSES: tuple[Harness, ...] = (
    ClaudeCode(),
    Codex(),
    Gptme(),
)
"""To add one, write its subclass of `Harness` and list it here."""
GENERIC = Harness()
"""Stands for any other program."""


def known_harnesses() -> tuple[Harness, ...]:
    return HARNESSES


def harness_named(name: str | None) -> Harness:
    """The harness with this canonical name, or else the generic one."""
    for harness in known_harnesses():
        if harness.name == name:
            return harness
    return GENERIC


def harness_of_program(program: str) -> Harness | None:
    """The known harness that a command's first word starts."""
    name = re.split(r"[/\\]", program)[-1].lower().removesuffix(".exe").removesuffix(".cmd")
    return next((harness for harness in known_harnesses() if harness.program == name), None)


def hooked_harnesses() -> list[Harness]:
    """Those that can report the end of a session. `hook install` takes the first unless it is told otherwise."""
    return [harness for harness in known_harnesses() if harness.hook]


def canonical_harness(name: str) -> str:
    """One spelling for each harness. An unknown one keeps its name, in lower case."""
    lowered = plain_name(name).lower()
    if not lowered or ":" in lowered:
        raise InputError(f"harness {quoted(name)} must not be empty or contain ':'")
    return _names_by_spelling(known_harnesses()).get(_without_separators(lowered), lowered)


@cache
def _names_by_spelling(harnesses: tuple[Harness, ...]) -> dict[str, str]:
    return {
        _without_separators(spelling): harness.name
        for harness in harnesses
        for spelling in (harness.name, *harness.spellings)
    }


def _without_separators(name: str) -> str:
    return re.sub(r"[-_ ]", "", name)
