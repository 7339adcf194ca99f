"""An arm, and how its name is written."""

import re
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import EFFORT_LEVELS, MIXED, canonical_effort
from effortgate.tracking.harnesses.registry import canonical_harness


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
