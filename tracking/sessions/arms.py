"""An arm, and how its name is written."""

import re
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import EFFORT_LEVELS, MIXED, canonical_effort
from effortgate.tracking.harnesses.registry import canonical_harness, harness_named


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

    @property
    def short_name(self) -> str:
        """Without the harness."""
        return self.name.partition(":")[2]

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


def names_a_harness(name: str, given: str | None = None) -> bool:
    """Whether an arm that may leave out its harness has one. A model's own name can hold a colon too.

    `given` is the harness that an option names for the arms without one.
    """
    start, colon, _ = name.strip().partition(":")
    if not (start and colon) or re.search(r"[/.@]", start):
        return False
    harness = canonical_harness(start)
    return given in (None, harness) or harness_named(harness).name == harness


def refuse_effort_in_model(model: str, is_varied: bool) -> None:
    """Such a name would be sent to the provider as it is, or match no session."""
    name, effort = _split_effort(model.strip())
    if effort and effort.lower() in EFFORT_LEVELS:
        fixed = f"--model {name} with --effort {effort}, or with --control and --treatment for efforts"
        raise InputError(
            f"{quoted(model)} is a model and an effort. To vary both, give `compare` or `replay run` --vary arm, "
            f"with --control and each --treatment written like {name}@{effort}"
            + ("" if is_varied else f". For one model, use {fixed}")
        )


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
