"""What a comparison is asked: what varies, between which arms, and on which sessions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from effortgate.experiments.definition import DIMENSIONS
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import canonical_effort, canonical_model, is_known
from effortgate.tracking.formats.tables.columns import fold
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.sessions.brief import SessionBrief

TAG_PREFIX = "tag:"
DEFAULT_MARGIN = 0.10

Names = str | Iterable[str] | None
"""One name, or several."""


@dataclass(frozen=True)
class Question:
    """Every name is spelled as sessions spell it. `Question.parse` makes one from what a user typed."""

    vary: str = "effort"
    """One of `DIMENSIONS`, or `tag:NAME`."""
    control: str | None = None
    treatments: tuple[str, ...] = ()
    """None named means all other arms."""
    harness: str | None = None
    models: tuple[str, ...] = ()
    effort: str | None = None
    categories: tuple[str, ...] = ()
    reward_source: str | None = None
    margin: float = DEFAULT_MARGIN

    @property
    def tag(self) -> str | None:
        return None if self.vary in DIMENSIONS else self.vary.removeprefix(TAG_PREFIX)

    @property
    def varied(self) -> str:
        """What varies, as a word for a sentence."""
        return self.tag or self.vary

    def with_tag_as_spelled(self, sessions: Iterable[SessionBrief]) -> "Question":
        """Case, spaces and punctuation do not matter in the varied tag's name, as in any column's."""
        if self.tag is None:
            return self
        spellings = {name for session in sessions for name in session.tags}
        alike = [name for name in spellings if fold(name) == fold(self.tag)]
        return replace(self, vary=TAG_PREFIX + alike[0]) if len(alike) == 1 else self

    @classmethod
    def parse(
        cls,
        *,
        vary: str,
        control: str | None,
        treatments: Names,
        harness: str | None,
        models: Names,
        effort: str | None,
        categories: Names,
        reward_source: str | None,
        margin: float,
        aliases: Mapping[str, str],
    ) -> "Question":
        """Check and respell a user's arguments. `aliases` are the settings' other names for models."""
        vary = _dimension_or_tag(vary)

        def spelled(dimension: str, names: Names) -> tuple[str, ...]:
            return tuple(dict.fromkeys(_spell(dimension, name, aliases) for name in _each(names)))

        def spelled_if_given(dimension: str, name: str | None) -> str | None:
            return None if name is None else _spell(dimension, name, aliases)

        question = cls(
            vary=vary,
            control=spelled_if_given(vary, control),
            treatments=spelled(vary, treatments),
            harness=None if vary == "harness" else spelled_if_given("harness", harness),
            models=spelled("model", models),
            effort=spelled_if_given("effort", effort),
            categories=spelled("category", categories),
            reward_source=reward_source and values.choice(reward_source, "reward source", values.REWARD_SOURCES),
            margin=values.finite(margin, "margin"),
        )
        if not 0 < question.margin < 1:
            raise InputError(f"margin {question.margin:g} must lie between 0 and 1: it is a difference in reward")
        if question.control in question.treatments:
            raise InputError(f"{quoted(question.control)} cannot be both the control and a treatment")
        if vary == "effort" and effort is not None:
            raise InputError("--effort holds the effort fixed, so it needs --vary with something else")
        return question


def _dimension_or_tag(vary: str) -> str:
    name = values.text(vary, "--vary")
    if name.lower() in DIMENSIONS:
        return name.lower()
    return TAG_PREFIX + name.removeprefix(TAG_PREFIX)


def _each(names: Names) -> Iterable[str]:
    if names is None:
        return ()
    return names if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _spell(dimension: str, name: str, aliases: Mapping[str, str]) -> str:
    text = values.text(name, dimension)
    if dimension not in DIMENSIONS:
        return text
    if dimension == "harness":
        return canonical_harness(text)
    spelling = canonical_effort(text) if dimension == "effort" else canonical_model(text, aliases)
    if spelling is None or not is_known(spelling):
        raise InputError(f"{quoted(name)} does not name one {dimension}")
    return spelling
