"""Whether a verdict still holds, going by the sessions that came after it. The verdict itself never changes."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct

from effortgate.experiments.assignment import is_replayed, launch_of
from effortgate.experiments.definition import SUGGESTED_BUDGET, Experiment
from effortgate.experiments.drafting import DEFAULT_CATEGORY
from effortgate.gates.stats import falling
from effortgate.gates.verdict.advice import Advice, advise
from effortgate.gates.verdict.counting import Question, place
from effortgate.gates.verdict.evidence import Earned
from effortgate.gates.verdict.results import CellResult, Staleness
from effortgate.tracking.basics.names import is_known
from effortgate.tracking.basics.wording import command_to_type, plural
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief

USUAL_SESSIONS = 200
"""The share of the work that ran on a verdict's models is taken from this many sessions before it."""
EXPECTED, MOST_LEFT = 20, 2
"""Work has moved if, among as many of its latest sessions as used to hold 20 on those models, at most 2 are."""


class WatchedArm(Struct, frozen=True):
    """The advised arm, and what the experiment saw of it."""

    name: str
    arm: Arm
    tags: dict[str, str]
    earned: Earned
    weights: falling.Weights | None
    only_source: str | None
    trust_hint: bool


class Later(Struct):
    """What the sessions since a verdict have shown so far."""

    excess: float = 0.0
    """The running sum of the evidence for a fall."""
    n: int = 0
    """With `total`, the pick's rewards since that sum last left zero."""
    total: float = 0.0
    fell_at: datetime | None = None
    models: list[str] = []
    """Those of the work's latest sessions."""
    moved_at: datetime | None = None
    client_version: str | None = None
    """That of the pick's latest session."""


class Watch(Struct, frozen=True):
    """What one piece of advice is held to. It is plain data, so that routing can keep it."""

    since: datetime
    place: str
    categories: tuple[str, ...]
    """Those of the daily work that it is about. Empty for all."""
    models: tuple[str, ...]
    """Those that were compared."""
    span: int | None
    """How many of the latest sessions show whether the work has moved. None if it never ran on those models."""
    pick: WatchedArm | None

    def see(self, later: Later, sessions: Iterable[SessionBrief], now: datetime) -> Later:
        """Take in sessions that follow those seen so far, in order of ending."""
        work = [s for s in _daily_work(sessions, self.categories) if s.ended_at and self.since < s.ended_at <= now]
        if self.span:
            self._see_models(later, work, self.span)
        if self.pick:
            _see_rewards(later, work, self.pick)
        return later

    def _see_models(self, later: Later, work: Sequence[SessionBrief], span: int) -> None:
        models = later.models
        stayed = sum(model in self.models for model in models)
        for session in work:
            models.append(session.model or "")
            stayed += session.model in self.models
            if len(models) > span:
                stayed -= models.pop(0) in self.models
            has_moved = len(models) == span and stayed <= MOST_LEFT
            later.moved_at = (later.moved_at or session.ended_at) if has_moved else None

    def new_model(self, later: Later) -> str | None:
        """The model that the work has moved to, if it has."""
        others = Counter(model for model in later.models if model not in self.models)
        return others.most_common(1)[0][0] if later.moved_at else None

    def why_stale(self, later: Later) -> str | None:
        if model := self.new_model(later):
            count = f"{later.models.count(model):,} of its last {len(later.models):,} sessions"
            work = "the work" if not self.categories else f"the work {self.place}"
            return f"{work} has moved to {model}, which ran {count} and was not tested"
        if not (later.fell_at and self.pick):
            return None
        change = self.client_change(later)
        return (
            f"the mean reward of {self.pick.name} {self.place} has fallen to {later.total / later.n:.2f} over "
            f"{plural(later.n, 'later session')}, where the experiment saw {self.pick.earned.sample.mean:.2f}"
        ) + (f" ({change})" if change else "")

    def client_change(self, later: Later) -> str | None:
        before = self.pick.earned.client_version if self.pick else None
        if not self.pick or not before or later.client_version in (None, before):
            return None
        return f"{self.pick.arm.harness} was at {before} then, and is at {later.client_version} now"


def _daily_work(sessions: Iterable[SessionBrief], categories: Sequence[str]) -> list[SessionBrief]:
    return [
        session
        for session in sessions
        if (not categories or session.category in categories)
        and not session.deleted
        and is_known(session.model)
        and not is_replayed(session)
    ]


def _see_rewards(later: Later, work: Sequence[SessionBrief], pick: WatchedArm) -> None:
    """Only rewards like the experiment's count: from the same source, and in categories that it saw."""
    harness, model, effort = pick.arm
    question = Question(
        "model",
        effort=effort,
        categories=pick.earned.categories,
        reward_source=pick.only_source,
        trust_hint=pick.trust_hint,
        any_effort=True,
    )
    for session in work:
        if (session.harness, session.model) != (harness, model) or not pick.tags.items() <= session.tags.items():
            continue
        later.client_version = session.client_version or later.client_version
        counted, _, _, left_out = place(session, question)
        if left_out or counted.reward_source != pick.earned.source or pick.weights is None:
            continue
        reward = counted.reward or 0.0
        later.n += 1
        later.total += reward
        later.excess += pick.weights.of(reward)
        if later.fell_at is None and later.excess > falling.THRESHOLD:
            later.fell_at = session.ended_at
        elif later.fell_at is None and later.excess <= 0:
            later.excess, later.n, later.total = 0.0, 0, 0.0


def watch_of(experiment: Experiment, advice: Advice, sessions: Sequence[SessionBrief]) -> Watch:
    """`sessions` come in order of ending. A replay without a category of its own stands for all daily work."""
    deciding = [advice.winner] if advice.winner else [c for c in advice.cells if c.is_decided or c.is_left]
    cell = max(deciding, key=lambda cell: _decided_at(experiment, cell))
    since = _decided_at(experiment, cell)
    is_replay = experiment.kind == "replay"
    categories = () if is_replay and advice.work.categories == (DEFAULT_CATEGORY,) else advice.work.categories
    models = tuple(dict.fromkeys(launch_of(experiment, cell.key, arm).arm.model for arm in experiment.arms))

    before = [
        session.model in models
        for session in _daily_work(sessions, categories)
        if session.ended_at and session.ended_at <= since and (is_replay or session.ended_at >= experiment.counts_from)
    ][-USUAL_SESSIONS:] or [True]
    span = math.ceil(EXPECTED * len(before) / sum(before)) if any(before) else None

    pick = None
    if advice.arm and cell.earned:
        earned = cell.earned[advice.arm != advice.control]
        arm, tags = launch_of(experiment, cell.key, advice.arm)
        weights = falling.weights_for(earned.sample)
        pick = WatchedArm(advice.arm, arm, tags, earned, weights, experiment.reward_source, experiment.trust_hint)
    where = f"for {', '.join(advice.work.categories)}" if is_replay else advice.work.place
    return Watch(since, where, categories, models, span, pick)


def _decided_at(experiment: Experiment, cell: CellResult) -> datetime:
    """The one look at history is at what had ended when the experiment started."""
    return cell.looks[-1].at if cell.looks else experiment.started_at


def watched(
    experiment: Experiment, cells: Sequence[CellResult], sessions: Sequence[SessionBrief], now: datetime
) -> list[CellResult]:
    """The cells, with what the sessions since their verdicts have shown."""
    news = {}
    for advice in advise(cells) if sessions else ():
        watch = watch_of(experiment, advice, sessions)
        later = watch.see(Later(), sessions, now)
        stale = staleness(experiment, watch, later)
        news[advice.work] = {"stale": stale, "client_change": watch.client_change(later)}
    return [cell.model_copy(update=news.get(cell.work)) for cell in cells]


def staleness(experiment: Experiment, watch: Watch, later: Later) -> Staleness | None:
    why, since = watch.why_stale(later), later.moved_at or later.fell_at
    if not (why and since):
        return None
    name = re.sub(r"-\d{8}$", "", experiment.name) + f"-{since:%Y%m%d}"
    name += "-again" if name == experiment.name else ""
    return Staleness(why, since, command_to_type(*_retest(experiment, name, watch, watch.new_model(later))))


def _retest(experiment: Experiment, name: str, watch: Watch, new_model: str | None) -> list[str]:
    """The same question about the same work, on the model that now does it."""
    is_replay = experiment.kind == "replay"
    if is_replay and not experiment.tag and (new_model or experiment.vary == "arm"):
        return ["tune", "--name", name, "--budget", str(SUGGESTED_BUDGET)]

    models = [new_model or watch.models[0]] if experiment.models else []
    arms = [experiment.launch_as.get(arm, arm) for arm in experiment.arms]
    if new_model and experiment.vary == "model":
        arms = [new_model, watch.pick.name if watch.pick else experiment.control]
    options = [
        ("--tasks", experiment.task_file),
        ("--harness", experiment.harness),
        *(("--model", experiment.launch_as.get(model, model)) for model in models),
        ("--effort", experiment.effort),
        ("--vary", experiment.vary != "effort" and (experiment.tag or experiment.vary)),
        *(("--overlay", path) for path in experiment.overlay),
        ("--control", arms[0]),
        *(("--treatment", arm) for arm in arms[1:]),
        *(("--category", category) for category in watch.categories),
        ("--margin", experiment.margin != Experiment.model_fields["margin"].default and experiment.margin),
        ("--reward-source", experiment.reward_source),
        ("--budget", is_replay and SUGGESTED_BUDGET),
    ]
    words = [word for option, value in options if value for word in (option, str(value))]
    flags = [flag for flag, is_set in (("--pool", experiment.pool), ("--trust-hint", experiment.trust_hint)) if is_set]
    return [*(["replay", "run"] if is_replay else ["experiment", "start"]), name, *words, *flags]


def why_stale(cells: Iterable[CellResult]) -> str | None:
    """A readout's `stale`."""
    reasons = dict.fromkeys(cell.stale.why for cell in cells if cell.stale)
    return "; ".join(reasons) or None


def awaiting_retest(
    experiment: Experiment, cells: Iterable[CellResult], experiments: Sequence[Experiment]
) -> list[Staleness]:
    """The stale verdicts on whose work no experiment has been started since."""
    return list(
        dict.fromkeys(
            cell.stale
            for cell in cells
            if cell.stale
            and not any(
                other.started_at > max(experiment.started_at, cell.stale.since)
                and (not other.categories or not cell.work.categories or {*other.categories} & {*cell.work.categories})
                for other in experiments
            )
        )
    )
