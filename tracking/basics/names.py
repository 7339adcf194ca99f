"""Canonical names of harnesses, models, efforts and arms."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted

MIXED = "mixed"
UNKNOWN = "unknown"
UNCATEGORIZED = "uncategorized"
EFFORT_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
"""The levels known today, in order. Any other is recorded as it is."""

_NOT_STATED = {"", UNKNOWN, "default", "null", "n/a", "na", "nan", "-", "<synthetic>"}
_HARNESSES = {
    "claude": "claude-code",
    "claudecode": "claude-code",
    "codex": "codex",
    "codexcli": "codex",
}
_MAKER_PREFIX = re.compile(r"^(?:(?:anthropic|openai|google|gemini)/|(?:[a-z-]+\.)?anthropic\.(?=claude))", re.I)
_FAMILY = re.compile(r"(?:claude|gpt|gemini|opus|sonnet|haiku|o\d)\b", re.I)
_CLAUDE_SNAPSHOT = re.compile(r"(claude-.+?)[-@](\d{8})(?:-v\d+(?::\d+)?)?")
# Every other Claude model has had one snapshot, so its date tells nothing apart.
_SEVERAL_SNAPSHOTS = ("claude-3-5-sonnet",)


def _plain(name: str) -> str:
    """Without the outer spaces and the full-width letters that some keyboards type."""
    return (name if name.isascii() else unicodedata.normalize("NFKC", name)).strip()


def canonical_harness(name: str) -> str:
    lowered = _plain(name).lower()
    if not lowered or ":" in lowered:
        raise InputError(f"harness {quoted(name)} must not be empty or contain ':'")
    return _HARNESSES.get(re.sub(r"[-_ ]", "", lowered), lowered)


def canonical_model(name: str | None, aliases: Mapping[str, str]) -> str | None:
    """One spelling for each model version, or None where the name says nothing."""
    if name is None:
        return None
    model = _respell(name)
    alias = aliases.get(name) or aliases.get(model or "")
    return _respell(alias) if alias else model


@lru_cache(maxsize=4096)
def _respell(name: str) -> str | None:
    model = _plain(name)
    if model.lower() in _NOT_STATED:
        return None
    model = _MAKER_PREFIX.sub("", re.sub(r"\[\d+[mk]\]$", "", model, flags=re.I)) or model
    if _FAMILY.match(model):
        model = model.lower()
    if snapshot := _CLAUDE_SNAPSHOT.fullmatch(model):
        family, date = snapshot.groups()
        return f"{family}-{date}" if family.startswith(_SEVERAL_SNAPSHOTS) else family
    return model


def canonical_effort(value: object) -> str | None:
    """An effort in lower case, or None where it was not stated. `none` is a level."""
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    effort = _plain(str(value)).lower()
    return None if effort in _NOT_STATED else effort


def is_known(name: str | None) -> bool:
    """Whether a session's model or effort is one definite thing."""
    return name is not None and name != MIXED


def effort_order(effort: str | None) -> tuple[int, str]:
    """Sort key: no effort first, then the known levels from low to high, then the rest."""
    if effort is None:
        return -1, ""
    return (EFFORT_LEVELS.index(effort) if effort in EFFORT_LEVELS else len(EFFORT_LEVELS)), effort


class Arm(NamedTuple):
    """A harness, a model and optionally an effort. Without an effort it is the parent, which pools all efforts."""

    harness: str
    model: str
    effort: str | None = None

    @property
    def parent(self) -> "Arm":
        return Arm(self.harness, self.model)

    @property
    def name(self) -> str:
        """`harness:model@effort`, with one more `@` where a model's own `@` would make that ambiguous."""
        plain = self.model if self.effort is None else f"{self.model}@{self.effort}"
        if _split_effort(plain) != (self.model, self.effort):
            plain = f"{self.model}@" if self.effort is None else f"{self.model}@@{self.effort}"
        return f"{self.harness}:{plain}"

    @classmethod
    def parse(cls, name: str) -> "Arm":
        harness, _, rest = name.strip().partition(":")
        model, effort = _split_effort(rest)
        model = model.strip()
        if not harness or not model:
            raise InputError(f"arm {quoted(name)} is not of the form harness:model or harness:model@effort")
        if MIXED in (model, canonical_effort(effort)):
            raise InputError(f"arm {quoted(name)} cannot be run: `mixed` only describes a session afterwards")
        return cls(canonical_harness(harness), model, canonical_effort(effort))


def _split_effort(text: str) -> tuple[str, str | None]:
    model, at, tail = text.rpartition("@")
    if not at:
        return text, None
    if not tail:
        return model, None
    if model.endswith("@"):
        return model[:-1], tail
    # Routed ids end in a provider (`openrouter/z-ai/glm-5@z-ai`) and Vertex ids in a date.
    part_of_model = tail.lower() not in EFFORT_LEVELS and ("/" in model or re.fullmatch(r"\d{8}", tail))
    return (text, None) if part_of_model else (model, tail)
