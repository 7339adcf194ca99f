"""Where the money goes, and what is worth testing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from functools import lru_cache
from math import fsum, inf
from operator import attrgetter
from statistics import median
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from pydantic import ConfigDict

from effortgate.experiments.assignment import launch_of
from effortgate.experiments.definition import SUGGESTED_BUDGET, Experiment, covers
from effortgate.tracking.basics.names import UNCATEGORIZED, UNKNOWN, is_known, slug
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.wording import command_to_type, dollars, plural
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.timeline import Quarter, decode_timeline

KEYS = ("model", "effort", "project", "branch", "category", "harness", "day", "week", "month")
"""What spending can be grouped by, beside a tag."""
TAG_KEY = "tag:"
_TIME_KEYS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
_MIDNIGHT = time()
_DIGITS = 10
_TREATMENT_FOR = {"high": "medium", "xhigh": "high", "max": "high", "ultra": "high"}
"""Each high effort, with the lower one to try. Not every model has `xhigh`, so none steps down to that."""
_LONGEST_NAME = 150


class Expense(Struct, gc=False):
    """The fields of a `Session` that `spend` reads. Unlike a brief, it covers all that a resumed session cost."""

    harness: str | None
    """It has no default, so that a damaged row is noticed, and not read as a session that cost nothing."""
    model: str | None = None
    effort: str | None = None
    category: str = "uncategorized"
    project: str | None = None
    ended_at: datetime | None = None
    cost_usd: float | None = None
    cost_source: str | None = None
    unpriced_models: tuple[str, ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    branch: str | None = None
    assignment: str | None = None
    cost_uncertain: bool = False
    tags: dict[str, str] = {}
    timeline: Sequence[Quarter] = ()
    """When it was spent. Without one, that was as it ended."""

    @property
    def times(self) -> list[float]:
        """The Unix times at which it spent, in order."""
        if self.timeline:
            return [quarter.at for quarter in self.timeline]
        if self.ended_at is None:
            return []
        if self.ended_at.time() == _MIDNIGHT:  # a date without a time, which is the same date in every zone
            return [self.ended_at.replace(tzinfo=None).timestamp()]
        return [self.ended_at.timestamp()]

    def part(self, quarters: Sequence[Quarter]) -> "Expense":
        """What it spent in some of its quarters."""
        if len(quarters) == len(self.timeline):
            return self
        return replace(
            self,
            timeline=quarters,
            cost_usd=None if self.cost_usd is None else round(fsum([part.usd for part in quarters]), _DIGITS),
            input_tokens=sum([part.input for part in quarters]),
            output_tokens=sum([part.output for part in quarters]),
            cache_read_tokens=sum([part.cache_read for part in quarters]),
            cache_write_tokens=sum([part.cache_write for part in quarters]),
        )


_decode = msgspec.json.Decoder(Expense).decode


def expenses_of(
    sessions: Iterable[tuple[bytes, bytes]], since: datetime | None = None, until: datetime | None = None
) -> list[Expense]:
    """What each session spent in a period, if anything. Each comes as its JSON and its timeline."""
    expenses = []
    for session, timeline in sessions:
        expense = _decode(session)
        if timeline:
            expense.timeline = decode_timeline(timeline)
        expenses.append(expense)
    if since is None and until is None:
        return expenses

    first, last = since.timestamp() if since else -inf, until.timestamp() if until else inf
    return [
        expense.part([quarter for quarter in expense.timeline if first <= quarter.at < last])
        for expense in expenses
        if any(first <= at < last for at in expense.times)
    ]


class SpendGroup(Result):
    """The sessions that share a value of each key. Each key, such as `model`, is a field too: null where unknown."""

    model_config = ConfigDict(extra="allow")

    sessions: int
    """One that spent on several days or branches counts on each, with what it spent there."""
    unpriced: int
    """Those of unknown cost, which the figures below leave out. Their tokens count."""
    partial: int
    """Those whose cost lacks a part."""
    uncertain: int = 0
    """Those whose log cannot settle their cost, which may be too low."""
    cost_usd: float | None
    share: float | None
    """Of the total cost."""
    median_cost_usd: float | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class WorthTrying(Result):
    """The test most worth running."""

    reason: str
    command: str
    """Ready to paste into a shell: `tune`, or `experiment_command` for a harness that `tune` cannot start."""
    experiment_command: str | None
    """Starts a live experiment on a lower effort instead. Null where the effort is not a high one."""
    harness: str
    model: str
    project: str | None
    """Where most of that money went, if that is known."""
    category: str | None
    """With `control` and `treatment`, that of the live experiment. Null where it pools all categories."""
    control: str | None
    treatment: str | None
    cost_usd: float
    """What the work that it is about has cost so far."""

    @property
    def steps(self) -> list[tuple[str, str]]:
        """Each command, after the words that lead to it."""
        steps = [(self.reason, self.command)]
        if self.experiment_command not in (None, self.command):
            steps.append((f"Or try {self.treatment} effort in your daily work:", str(self.experiment_command)))
        return steps


class Spend(Result):
    """Where the money went, and the experiment that could save most of it."""

    summary: str
    """The answer in a sentence."""
    total_usd: float
    sessions: int
    unpriced: int
    """Sessions of unknown cost, which the total leaves out."""
    partial: int
    """Sessions whose cost lacks a part."""
    uncertain: int = 0
    """Sessions whose log cannot settle their cost, which may be too low."""
    cost_notes: list[str] = []  # noqa: RUF012
    """What to know of the costs of a harness whose maker bills in another way."""
    unpriced_models: dict[str, int]
    """Each model that lacks a price, with its number of sessions. `[prices."MODEL"]` in the settings gives it one."""
    by: list[str]
    groups: list[SpendGroup]
    """The dearest first, or in order of time."""
    worth_trying: WorthTrying | None


def add_up(expenses: Sequence[Expense], keys: Sequence[str], worth_trying: WorthTrying | None = None) -> Spend:
    """The total, and that of each group of sessions with the same values of `keys`."""
    by_values: defaultdict[tuple[str | None, ...], list[Expense]] = defaultdict(list)
    periods = [_TIME_KEYS[key] for key in keys if key in _TIME_KEYS]
    parts = [part for expense in expenses for part in _by_period(expense, periods)] if periods else expenses
    if "branch" in keys:
        parts = [part for expense in parts for part in _by_branch(expense)]
    columns = [_values_of(parts, key) for key in keys]
    for part, values in zip(parts, zip(*columns, strict=True), strict=True):
        by_values[values].append(part)
    total = round(fsum(expense.cost_usd or 0.0 for expense in expenses), _DIGITS)
    groups = [_group(dict(zip(keys, values, strict=True)), members, total) for values, members in by_values.items()]
    groups.sort(key=lambda group: (-(group.cost_usd or 0.0), -group.sessions))
    for key in reversed([key for key in keys if key in _TIME_KEYS]):
        groups.sort(key=lambda group: getattr(group, key) or "")
    unpriced = sum([expense.cost_usd is None for expense in expenses])
    partial = sum([expense.cost_source == "partial" for expense in expenses])
    uncertain = sum([expense.cost_uncertain for expense in expenses])
    harnesses = map(harness_named, sorted({expense.harness or "" for expense in expenses if expense.cost_usd}))
    return Spend(
        summary=_summary(expenses, total, unpriced, bool(partial or uncertain)),
        total_usd=total,
        sessions=len(expenses),
        unpriced=unpriced,
        partial=partial,
        uncertain=uncertain,
        cost_notes=[f"For a session of {each.title}, {each.cost_note}." for each in harnesses if each.cost_note],
        unpriced_models=dict(Counter(name for expense in expenses for name in expense.unpriced_models).most_common()),
        by=list(keys),
        groups=groups,
        worth_trying=worth_trying,
    )


def _by_period(expense: Expense, periods: Sequence[str]) -> list[Expense]:
    """A session's part in each of its days, weeks or months. `periods` are their formats."""
    if len(expense.timeline) < 2:
        return [expense]
    whole_format = " ".join(periods)
    by_period = defaultdict(list)
    for quarter in expense.timeline:
        by_period[_period_of(_local_day(quarter.at), whole_format)].append(quarter)
    return list(map(expense.part, by_period.values()))


def _by_branch(expense: Expense) -> list[Expense]:
    by_branch = defaultdict(list)
    for quarter in expense.timeline:
        by_branch[quarter.branch or expense.branch].append(quarter)
    return [replace(expense.part(quarters), branch=branch) for branch, quarters in by_branch.items()] or [expense]


def _local_day(at: float) -> date:
    return date.fromtimestamp(at)  # noqa: DTZ012


@lru_cache(maxsize=4096)
def _period_of(day: date, period: str) -> str:
    return day.strftime(period)


def _values_of(expenses: Sequence[Expense], key: str) -> list[str | None]:
    """Each one's value of a key. Days, weeks and months are those of this machine's time zone."""
    if key in _TIME_KEYS:
        times = (expense.times for expense in expenses)
        return [_period_of(_local_day(at[0]), _TIME_KEYS[key]) if at else None for at in times]
    if key.startswith(TAG_KEY):
        return [expense.tags.get(key.removeprefix(TAG_KEY)) for expense in expenses]
    return list(map(attrgetter(key), expenses))


def _group(values: dict[str, str | None], members: list[Expense], total: float) -> SpendGroup:
    costs = [expense.cost_usd for expense in members if expense.cost_usd is not None]
    cost = round(fsum(costs), _DIGITS) if costs else None
    figures = {
        "sessions": len(members),
        "unpriced": len(members) - len(costs),
        "partial": sum(expense.cost_source == "partial" for expense in members),
        "uncertain": sum(expense.cost_uncertain for expense in members),
        "cost_usd": cost,
        "share": cost / total if cost is not None and total else None,
        "median_cost_usd": median(costs) if costs else None,
        "input_tokens": sum(expense.input_tokens or 0 for expense in members),
        "output_tokens": sum(expense.output_tokens or 0 for expense in members),
        "cache_read_tokens": sum(expense.cache_read_tokens or 0 for expense in members),
        "cache_write_tokens": sum(expense.cache_write_tokens or 0 for expense in members),
    }
    return SpendGroup.model_validate(values | figures)


def _summary(expenses: Sequence[Expense], total: float, unpriced: int, may_be_more: bool) -> str:
    sessions = plural(len(expenses), "session")
    if not expenses:
        return "There are no sessions."
    if unpriced == len(expenses):
        return f"The cost of {sessions} is unknown."
    amount = f"${total:,.2f}" if total >= 0.1 else dollars(total)
    if unpriced or may_be_more:
        amount = f"at least {amount}"
    times = [at for expense in expenses for at in expense.times]
    if not times:
        return f"{sessions} cost {amount}."
    first, last = _local_day(min(times)), _local_day(max(times))
    period = f"on {first}" if first == last else f"from {first} to {last}"
    return f"{sessions} cost {amount}, {period}."


class _Work(NamedTuple):
    arm: Arm
    """With the model's default effort where none was recorded, and with none where that is unknown too."""
    is_recorded: bool
    category: str
    project: str | None


def _usual_effort(harness: str, model: str) -> str | None:
    return harness_named(harness).default_effort(model)


def worth_trying(
    expenses: Sequence[Expense],
    experiments: Sequence[Experiment],
    home: str | None = None,
    default_effort_of: Callable[[str, str], str | None] = _usual_effort,
) -> WorthTrying | None:
    """Where to look for a cheaper arm: on the model that takes most money, at the effort that takes most of that.

    Work that an experiment or a replay has already tested is passed over. `home` goes into the commands, if it must be
    named.
    """
    totals: defaultdict[tuple[str, str, str | None, str, str | None], float] = defaultdict(float)
    for expense in expenses:
        if expense.cost_usd and expense.harness and expense.model:
            totals[expense.harness, expense.model, expense.effort, expense.category, expense.project] += (
                expense.cost_usd
            )
    tested = set()
    costs: defaultdict[_Work, float] = defaultdict(float)
    for (harness, model, effort, category, project), total in totals.items():
        arm = Arm(
            harness, model, (effort if is_known(effort) else None) if effort else default_effort_of(harness, model)
        )
        if _is_tested(arm, category, experiments):
            tested.add(arm.parent)
        elif _can_be_tried(arm):
            costs[_Work(arm, is_known(effort), category, project)] += total
    if not costs:
        return None
    of_model = _dearest(costs, lambda work: work.arm.parent)
    of_arm = _dearest({work: usd for work, usd in of_model.items() if work.arm.effort} or of_model, attrgetter("arm"))
    arm = next(iter(of_arm)).arm
    in_projects = {work: usd for work, usd in of_arm.items() if work.project} or of_arm
    project = next(iter(_dearest(in_projects, attrgetter("project")))).project
    category = next(iter(_dearest(of_arm, attrgetter("category")))).category

    control = arm.effort or "high"
    treatment = _TREATMENT_FOR.get(control)
    live = None
    if treatment:
        pools = category == UNCATEGORIZED
        words = ["experiment", "start", _free_name(arm.model if pools else category, treatment, experiments)]
        words += ["--harness", arm.harness, "--model", arm.model, *(["--pool"] if pools else ["--category", category])]
        live = command_to_type(*words, "--control", control, "--treatment", treatment, home=home)
    spent = _spending_in_words(arm, of_model, of_arm, in_part=arm.parent in tested)
    reason, command = f"{spent} To find out whether {treatment} effort does as well as {control}:", live or ""
    if harness_named(arm.harness).runs_unattended:
        where = project or "your project's checkout"
        reason = f"{spent} To find the cheapest model and effort that is good enough, run this in {where}:"
        command = command_to_type("tune", "--control", arm.name, "--budget", str(SUGGESTED_BUDGET), home=home)
    return WorthTrying(
        reason=reason,
        command=command,
        experiment_command=live,
        harness=arm.harness,
        model=arm.model,
        project=project,
        category=None if category == UNCATEGORIZED else category,
        control=control if treatment else arm.effort,
        treatment=treatment,
        cost_usd=fsum(of_arm.values()),
    )


def _dearest(costs: Mapping[_Work, float], key: Callable[[_Work], object]) -> dict[_Work, float]:
    """The work that shares the value which takes most money."""
    groups: defaultdict[object, dict[_Work, float]] = defaultdict(dict)
    for work, usd in costs.items():
        groups[key(work)][work] = usd
    return groups[max(groups, key=lambda value: (round(fsum(groups[value].values()), _DIGITS), str(value)))]


def _spending_in_words(arm: Arm, of_model: Mapping[_Work, float], of_arm: Mapping[_Work, float], in_part: bool) -> str:
    went = f"{dollars(fsum(of_model.values()))} went to {arm.model}" + (" in untested work" if in_part else "")
    if arm.effort is None:
        return f"{went}, at an unrecorded or mixed effort."
    effort = f"{arm.effort} effort" if any(work.is_recorded for work in of_arm) else f"its default effort, {arm.effort}"
    return (
        f"{went} at {effort}." if of_arm == of_model else f"{went}, {dollars(fsum(of_arm.values()))} of it at {effort}."
    )


def _can_be_tried(arm: Arm) -> bool:
    if arm.harness == UNKNOWN or not is_known(arm.model) or "," in arm.model:
        return False
    return harness_named(arm.harness).runs_unattended or arm.effort in (None, *_TREATMENT_FOR)


def _is_tested(arm: Arm, category: str, experiments: Sequence[Experiment]) -> bool:
    """Whether it was among the arms compared on this work. A replay stands for all work."""
    return any(
        compared.parent == arm.parent and (compared.effort == arm.effort or None in (compared.effort, arm.effort))
        for experiment in experiments
        for cell in experiment.cells
        if not experiment.tag and (experiment.kind == "replay" or covers(experiment, cell, category))
        for compared in (launch_of(experiment, cell, name).arm for name in experiment.arms)
    )


def _free_name(subject: str, treatment: str, experiments: Sequence[Experiment]) -> str:
    plain = slug(subject)[:_LONGEST_NAME] or "try"
    taken = {experiment.name for experiment in experiments}
    names = [f"{plain}-{treatment}", *(f"{plain}-{treatment}-{number}" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)
