"""What the overview says: a view of all work, and one of each category and model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from effortgate.gates.spend.expenses import Expense
from effortgate.gates.spend.worth_trying import worth_trying
from effortgate.reports.overview.advice import Gate, advice_for, benchmark_of
from effortgate.reports.overview.answer import Answer, Evidence, answer_from
from effortgate.reports.overview.curves import Curve, curves_of
from effortgate.reports.overview.scope import EVERYTHING, Scope
from effortgate.reports.overview.spending import Spent, Total, breakdowns, sum_up
from effortgate.tracking.basics.names import is_known
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Settings


class View(NamedTuple):
    answer: Answer
    evidence: Evidence
    by_category: list[Curve]
    """In a model's view, its curve in each category."""


class Overview(NamedTuple):
    views: list[View]
    """That of all work comes first. The others are in order of their names."""
    simulated: bool
    unpriced_models: list[str]
    benchmark_margin: float
    benchmark_warnings: list[str]
    shared_models: set[str]
    """Those that ran in several harnesses, so that their name alone does not say what ran."""

    @property
    def summary(self) -> str:
        return self.views[0].answer.headline


def overview_of(
    sessions: Sequence[SessionBrief],
    expenses: Sequence[Expense],
    gates: Sequence[Gate],
    settings: Settings,
    simulated: bool,
    home: str | None = None,
) -> Overview:
    """`sessions` include the deleted ones, which are losses to a comparison. `home` goes into the commands."""
    parts, unpriced_models = sum_up(expenses)
    benchmark = benchmark_of(sessions)
    curves = curves_of(session for session in sessions if not session.deleted)
    experiments = [gate.experiment for gate in gates]
    setups = {(part.model, part.harness) for part in parts}
    setups.update((model, experiment.harness) for experiment in experiments for model in experiment.all_models)
    harnesses = Counter(model for model, harness in setups if model and is_known(model) and harness)
    shared_models = {model for model, count in harnesses.items() if count > 1}

    curves_in: defaultdict[Scope, list[Curve]] = defaultdict(list)
    by_category: defaultdict[Scope, list[Curve]] = defaultdict(list)
    for curve in curves:
        curves_in[Scope(category=curve.category)].append(curve)
        (by_category if curve.category else curves_in)[Scope(model=curve.model)].append(curve)

    views = []
    for scope, spent in _spent_by_scope(parts).items():
        evidence = Evidence(
            scope=scope,
            total=Total.of(spent),
            breakdowns=breakdowns(spent),
            curves=curves_in[scope],
            gates=[gate for gate in gates if gate.cells_in(scope)],
            compared=benchmark.cells_in(scope),
            advice=advice_for(scope, gates, benchmark, shared_models),
            one_setup=harnesses[scope.model] <= 1 if scope.model else harnesses.total() <= 1,
            worth_trying=worth_trying(
                [part.as_expense() for part in spent], experiments, home, settings.default_effort_of
            ),
        )
        views.append(View(answer_from(evidence, home), evidence, by_category[scope]))
    return Overview(views, simulated, unpriced_models, benchmark.margin, benchmark.warnings, shared_models)


def _spent_by_scope(parts: Sequence[Spent]) -> dict[Scope, list[Spent]]:
    """A category or model gets no view of its own if it is the only one."""
    categories: defaultdict[Scope, list[Spent]] = defaultdict(list)
    models: defaultdict[Scope, list[Spent]] = defaultdict(list)
    for part in parts:
        categories[Scope(category=part.category)].append(part)
        if is_known(part.model):
            models[Scope(model=part.model)].append(part)
    found = {EVERYTHING: list(parts)}
    for scopes in (categories, models):
        if len(scopes) > 1:
            found |= {scope: scopes[scope] for scope in sorted(scopes, key=lambda scope: str(scope.name).casefold())}
    return found
