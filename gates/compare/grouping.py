"""Sorting sessions into groups that differ only in what varies, and each group's sessions into arms."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from effortgate.gates.compare.left_out import LeftOut
from effortgate.gates.compare.question import Question
from effortgate.tracking.basics.names import UNKNOWN, effort_order, is_known
from effortgate.tracking.sessions.brief import SessionBrief


class Setup(NamedTuple):
    """What sessions ran on. A part is None where it is unknown, or where it tells no groups apart."""

    harness: str | None
    model: str | None
    effort: str | None

    def without(self, dimensions: Collection[str]) -> "Setup":
        return Setup(*(None if name in dimensions else value for name, value in zip(Setup._fields, self, strict=True)))

    def could_be(self, other: "Setup") -> bool:
        """Whether the two agree wherever this one is known."""
        return all(value in (None, others) for value, others in zip(self, other, strict=True))


@dataclass
class Attempts:
    """The sessions that were meant for one arm."""

    counted: list[SessionBrief] = field(default_factory=list)
    lost: list[SessionBrief] = field(default_factory=list)
    """Those that do not count. If one arm has more of them, its mean is biased."""

    def extend(self, other: "Attempts") -> None:
        self.counted += other.counted
        self.lost += other.lost


Group = dict[str, Attempts]
"""The arms that may be compared with each other, by name."""


class Grouping(NamedTuple):
    groups: dict[Setup, Group]
    confounded: dict[str, dict[str, str]]
    """For each dimension that is not meant to vary, but that no arm ran two of: each arm's value of it."""


def group_sessions(
    sessions: Iterable[SessionBrief], refused: Iterable[SessionBrief], question: Question, left_out: LeftOut
) -> Grouping:
    """No arm blends two harnesses, models or efforts. Sessions that do not count are added to `left_out`."""
    attempts = _attempts_by_setup_and_arm(sessions, question, left_out)
    for key, found in _attempts_by_setup_and_arm(refused, question, left_out, lost_as="refused").items():
        attempts.setdefault(key, Attempts()).extend(found)
    fixed = _fixed_by_the_arm(attempts, question)
    groups: dict[Setup, Group] = {}
    for (setup, arm), found in attempts.items():
        groups.setdefault(setup.without([question.vary, *fixed]), {}).setdefault(arm, Attempts()).extend(found)
    groups = {setup: groups[setup] for setup in sorted(groups, key=_order)}
    _charge_strays(groups, left_out)
    return Grouping(groups, fixed)


def _attempts_by_setup_and_arm(
    sessions: Iterable[SessionBrief], question: Question, left_out: LeftOut, lost_as: str | None = None
) -> dict[tuple[Setup, str], Attempts]:
    attempts: defaultdict[tuple[Setup, str], Attempts] = defaultdict(Attempts)
    for session in sessions:
        if source := question.reward_source:
            session = replace(session, reward=getattr(session.rewards, source), reward_source=source)
        setup = _setup_meant(session)
        arm = session.tags.get(tag) if (tag := question.tag) else getattr(setup, question.vary)
        if reason := _other_work(session, setup, question):
            left_out.add(None, reason)
        elif reason := lost_as or _why_lost(session, arm, question):
            left_out.add(arm, reason)
            if arm is not None:
                attempts[setup, arm].lost.append(session)
        elif arm is not None:
            attempts[setup, arm].counted.append(session)
    return attempts


def _setup_meant(session: SessionBrief) -> Setup:
    """What ran, or else what was selected: a session that died early is still its arm's loss."""
    return Setup(
        session.harness if session.harness not in ("", UNKNOWN) else None,
        session.model if is_known(session.model) else session.selected_model,
        session.effort if is_known(session.effort) else session.selected_effort,
    )


def _other_work(session: SessionBrief, setup: Setup, question: Question) -> str | None:
    if question.harness and setup.harness != question.harness:
        return "other_harness"
    if question.categories and session.category not in question.categories:
        return "other_category"
    if question.models and setup.model not in question.models:
        return session.model_gap or "other_model"
    if question.effort and setup.effort != question.effort:
        return "other_effort"
    return None


def _why_lost(session: SessionBrief, arm: str | None, question: Question) -> str | None:
    """A session needs only the varied field and a reward. An effort that is only a hint counts."""
    if session.deleted:
        return "deleted"
    if session.status == "infra_failure":
        return "infra_failure"
    if not is_known(session.model) and (session.model is not None or question.vary == "model"):
        return session.model_gap
    if not is_known(session.effort) and (session.effort is not None or question.vary == "effort"):
        return session.effort_gap
    if arm is None:
        return "unknown_tag" if question.tag else "unknown_harness"
    if session.reward is None:
        return "no_reward"
    if session.reward_source == "journal" and session.flagged:
        return "guard_flagged"
    return None


def _fixed_by_the_arm(attempts: Mapping[tuple[Setup, str], Attempts], question: Question) -> dict[str, dict[str, str]]:
    """The dimensions that come with the arm, as when each model ran in its maker's harness.

    Grouping by one would leave nothing to compare. Efforts are compared only within one model and harness.
    """
    if question.vary == "effort":
        return {}
    fixed = {}
    for dimension in Setup._fields:
        pairs = {
            (arm, getattr(setup, dimension) or UNKNOWN) for (setup, arm), found in attempts.items() if found.counted
        }
        value_of = dict(sorted(pairs))
        if dimension != question.vary and len(value_of) == len(pairs) and len(set(value_of.values())) > 1:
            fixed[dimension] = value_of
    return fixed


def _charge_strays(groups: dict[Setup, Group], left_out: LeftOut) -> None:
    """Sessions too vague to be in any group, and too few to be one, are losses of each group that they could be in."""
    comparable = [setup for setup, group in groups.items() if sum(bool(arm.counted) for arm in group.values()) > 1]
    for vague in [setup for setup in groups if setup not in comparable]:
        candidates = [setup for setup in comparable if vague.could_be(setup)]
        if not candidates:
            continue
        missing = next(name for name in Setup._fields if getattr(vague, name) != getattr(candidates[0], name))
        for arm, found in groups.pop(vague).items():
            left_out.add(arm, f"unknown_{missing}", len(found.counted))
            for setup in candidates:
                if arm in groups[setup]:
                    groups[setup][arm].lost += found.counted + found.lost


def _order(setup: Setup) -> tuple[str, str, tuple[int, str]]:
    return setup.model or "", setup.harness or "", effort_order(setup.effort)
