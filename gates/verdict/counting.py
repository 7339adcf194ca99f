"""Who counts: the question that is asked, each session's arm under it, and why the others are left out."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from effortgate.experiments.definition import ARM, DEFAULT_MARGIN, DIMENSIONS
from effortgate.tracking.basics.names import UNKNOWN, is_known
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import in_words

TAG_PREFIX = "tag:"
OTHER_WORK = ("other_harness", "other_category", "other_model")
"""The reasons of a session that did none of the work in question."""


@dataclass(frozen=True)
class Question:
    """What varies, between which arms, and on which sessions. Every name is spelled as sessions spell it."""

    vary: str = "effort"
    """One of `DIMENSIONS`, `arm`, or `tag:NAME`."""
    control: str | None = None
    treatments: tuple[str, ...] = ()
    """None named means all other arms."""
    harness: str | None = None
    models: tuple[str, ...] = ()
    effort: str | None = None
    categories: tuple[str, ...] = ()
    reward_source: str | None = None
    margin: float = DEFAULT_MARGIN
    trust_hint: bool = True
    """Whether a session counts whose effort was selected but not confirmed."""
    any_effort: bool = False
    """Whether an arm is meant to run at whatever efforts it likes, mixed ones too."""
    many_harnesses: bool = False
    """Where whole arms vary: whether their names start with a harness."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The settings' other names for models, in which a whole arm may be typed."""

    @property
    def tag(self) -> str | None:
        return None if self.vary in (*DIMENSIONS, ARM) else self.vary.removeprefix(TAG_PREFIX)

    @property
    def varied(self) -> str:
        """What varies, as a word for a sentence."""
        return self.tag or self.vary


class Setup(NamedTuple):
    """What sessions ran on. A part is None where it is unknown, or where it tells no groups apart."""

    harness: str | None
    model: str | None
    effort: str | None

    def name(self, with_harness: bool) -> str:
        arm = Arm(self.harness or UNKNOWN, self.model or UNKNOWN, self.effort)
        return arm.name if with_harness else arm.short_name


class Placed(NamedTuple):
    session: SessionBrief
    """With the reward that the question counts."""
    setup: Setup
    """What ran, or else what was selected: a session that died early is still its arm's loss."""
    arm: str | None
    reason: str | None
    """Why it is left out, as a key of `REASONS`, or None if it counts."""


def place(session: SessionBrief, question: Question) -> Placed:
    if source := question.reward_source:
        session = replace(session, reward=getattr(session.rewards, source), reward_source=source)
    setup = Setup(
        session.harness if session.harness not in ("", UNKNOWN) else None,
        session.model if is_known(session.model) else session.selected_model,
        session.effort if is_known(session.effort) else session.selected_effort,
    )
    arm = _arm(session, setup, question)
    return Placed(session, setup, arm, _other_work(session, setup, question) or _loss(session, arm, question))


def _arm(session: SessionBrief, setup: Setup, question: Question) -> str | None:
    if question.vary == ARM:
        return setup.name(question.many_harnesses)
    return session.tags.get(tag) if (tag := question.tag) else getattr(setup, question.vary)


def _other_work(session: SessionBrief, setup: Setup, question: Question) -> str | None:
    if question.harness and setup.harness != question.harness:
        return "other_harness"
    if question.categories and session.category not in question.categories:
        return "other_category"
    if question.models and is_known(session.model) and session.model not in question.models:
        return "other_model"
    if question.effort and setup.effort not in (None, question.effort):
        return "other_effort"
    return None


def _loss(session: SessionBrief, arm: str | None, question: Question) -> str | None:
    """A model or an effort need not be stated unless the question is about it."""
    if session.deleted:
        return "deleted"
    if session.status == "infra_failure":
        return "infra_failure"
    if not is_known(session.model) and (session.model is not None or question.vary == "model" or question.models):
        return session.model_gap
    if gap := _effort_gap(session, question):
        return gap
    if arm is None:
        return "unknown_tag" if question.tag else "unknown_harness"
    if session.reward is None:
        return "no_reward"
    if session.reward_source == "journal" and session.flagged:
        return "guard_flagged"
    return None


def _effort_gap(session: SessionBrief, question: Question) -> str | None:
    is_needed = question.vary == "effort" or question.effort is not None
    if not is_needed and (question.any_effort or session.effort is None):
        return None
    gap = session.effort_gap
    return None if gap == "hint_only" and question.trust_hint else gap


class LeftOut:
    """The sessions that are not used, counted by arm and reason."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, arm: str | None, reason: str, count: int = 1) -> None:
        if count:
            self._counts[arm or UNKNOWN][reason] += count

    def by_arm(self) -> dict[str, dict[str, int]]:
        return {arm: dict(sorted(counts.items())) for arm, counts in sorted(self._counts.items())}

    def by_reason(self) -> dict[str, int]:
        return dict(sorted(sum(self._counts.values(), Counter[str]()).items()))


def lines_by_arm(by_arm: Mapping[str, Mapping[str, int]]) -> list[str]:
    """A line for each arm, and a last one for the sessions of no arm, or of arms that were not asked for."""
    lines = []
    rest = Counter[str]()
    for arm, counts in by_arm.items():
        if arm == UNKNOWN or counts.keys() == {"other_arm"}:
            rest.update(counts)
        else:
            lines.append(f"from {arm}: {in_words(dict(counts))}")
    return [*lines, in_words(rest)] if rest else lines
