"""Where the money goes, and which experiment is worth running."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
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

from effortgate.experiments.definition import Experiment
from effortgate.tracking.basics.names import UNCATEGORIZED, UNKNOWN, is_known
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.wording import dollars, plural
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.timeline import Quarter, decode_timeline

KEYS = ("model", "effort", "project", "branch", "category", "harness", "day", "week", "month")
"""What spending can be grouped by."""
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
        expense.part([quarter for quarter in expense.timeline if first <= quarter.at <= last])
        for expense in expenses
        if any(first <= at <= last for at in expense.times)
    ]


class SpendGroup(Result):
    """The sessions that share a value of each key. Each key, such as `model`, is a field too: null where unknown."""

    model_config = ConfigDict(extra="allow")

    sessions: int
    """One that spent on several days counts on each, with what it spent then."""
    unpriced: int
    """Those of unknown cost, which the figures below leave out. Their tokens count."""
    partial: int
    """Those whose cost lacks a part."""
    cost_usd: float | None
    share: float | None
    """Of the total cost."""
    median_cost_usd: float | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class WorthTrying(Result):
    """The experiment most worth running."""

    reason: str
    command: str
    """Ready to paste into a shell."""
    harness: str
    model: str
    category: str | None
    """Null where the experiment pools all categories."""
    control: str
    treatment: str
    cost_usd: float
    """What the work that it is about has cost so far."""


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
    return Spend(
        summary=_summary(expenses, total, unpriced, partial),
        total_usd=total,
        sessions=len(expenses),
        unpriced=unpriced,
        partial=partial,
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
    return list(map(attrgetter(key), expenses))


def _group(values: dict[str, str | None], members: list[Expense], total: float) -> SpendGroup:
    costs = [expense.cost_usd for expense in members if expense.cost_usd is not None]
    cost = round(fsum(costs), _DIGITS) if costs else None
    figures = {
        "sessions": len(members),
        "unpriced": len(members) - len(costs),
        "partial": sum(expense.cost_source == "partial" for expense in members),
        "cost_usd": cost,
        "share": cost / total if cost is not None and total else None,
        "median_cost_usd": median(costs) if costs else None,
        "input_tokens": sum(expense.input_tokens or 0 for expense in members),
        "output_tokens": sum(expense.output_tokens or 0 for expense in members),
        "cache_read_tokens": sum(expense.cache_read_tokens or 0 for expense in members),
        "cache_write_tokens": sum(expense.cache_write_tokens or 0 for expense in members),
    }
    return SpendGroup.model_validate(values | figures)


def _summary(expenses: Sequence[Expense], total: float, unpriced: int, partial: int) -> str:
    sessions = plural(len(expenses), "session")
    if not expenses:
        return "There are no sessions."
    if unpriced == len(expenses):
        return f"The cost of {sessions} is unknown."
    amount = f"${total:,.2f}" if total >= 0.1 else dollars(total)
    if unpriced or partial:
        amount = f"at least {amount}"
    times = [at for expense in expenses for at in expense.times]
    if not times:
        return f"{sessions} cost {amount}."
    first, last = _local_day(min(times)), _local_day(max(times))
    period = f"on {first}" if first == last else f"from {first} to {last}"
    return f"{sessions} cost {amount}, {period}."


class _Work(NamedTuple):
    harness: str
    model: str
    effort: str | None
    category: str
    default_effort: str | None
    """Stands in for an effort that was not recorded."""

    @property
    def likely_effort(self) -> str | None:
        return self.effort or self.default_effort


def _usual_effort(harness: str, model: str) -> str | None:
    return harness_named(harness).default_effort(model)


def worth_trying(
    expenses: Sequence[Expense],
    experiments: Sequence[Experiment],
    home: str | None = None,
    default_effort_of: Callable[[str, str], str | None] = _usual_effort,
) -> WorthTrying | None:
    """The experiment most worth running: a lower effort, where most money goes at a high one.

    Work that an experiment has already tested is passed over. `home` goes into the command, if it must be named.
    An effort that was not recorded is taken to be the harness's default for the model. Where that is unknown too,
    the sessions stand in only if no money goes at a high effort.
    """
    totals: defaultdict[tuple[str, str, str | None, str], float] = defaultdict(float)
    for expense in expenses:
        if expense.cost_usd and expense.harness and expense.model:
            totals[expense.harness, expense.model, expense.effort, expense.category] += expense.cost_usd
    costs = {
        _Work(harness, model, effort, category, None if effort else default_effort_of(harness, model)): total
        for (harness, model, effort, category), total in totals.items()
    }
    candidates = [work for work in costs if _can_be_tried(work) and not _is_tested(work, experiments)]
    if not candidates:
        return None
    work = max(candidates, key=lambda work: (work.likely_effort is not None, costs[work], work.model, work.category))
    control = work.likely_effort or "high"
    treatment = _TREATMENT_FOR[control]
    category = None if work.category == UNCATEGORIZED else work.category

    command = ["effortgate", "experiment", "start", _free_name(category or work.model, treatment, experiments)]
    command += ["--harness", work.harness, "--model", work.model]
    command += ["--category", category] if category else ["--pool"]
    command += ["--control", control, "--treatment", treatment]
    if home:
        command += ["--home", home]
    where = f"{work.model} at {work.effort or 'an unrecorded'} effort" + (f" for {category}" if category else "")
    if work.default_effort:
        where += f" (its default is {work.default_effort})"
    question = "that is needed" if work.effort else f"{treatment} does as well as {control}"
    return WorthTrying(
        reason=f"{dollars(costs[work])} went to {where}. To find out whether {question}:",
        command=shlex.join(command),
        harness=work.harness,
        model=work.model,
        category=category,
        control=control,
        treatment=treatment,
        cost_usd=costs[work],
    )


def _can_be_tried(work: _Work) -> bool:
    can_be_launched = work.harness != UNKNOWN and is_known(work.model) and "," not in work.model
    return can_be_launched and (work.likely_effort is None or work.likely_effort in _TREATMENT_FOR)


def _is_tested(work: _Work, experiments: Sequence[Experiment]) -> bool:
    return any(
        experiment.vary == "effort"
        and experiment.harness == work.harness
        and experiment.control == (work.likely_effort or "high")
        and experiment.cell_of(work.model, work.category) is not None
        for experiment in experiments
    )


def _free_name(subject: str, treatment: str, experiments: Sequence[Experiment]) -> str:
    plain = re.sub(r"[^\w.]+", "-", subject).strip("-")[:_LONGEST_NAME] or "try"
    taken = {experiment.name for experiment in experiments}
    names = [f"{plain}-{treatment}", *(f"{plain}-{treatment}-{number}" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)
