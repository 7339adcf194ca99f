"""The overview as blocks: a view of all work, and one of each category and model."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from effortgate.experiments.definition import POOLED
from effortgate.gates.means import Means
from effortgate.gates.spend import Expense, worth_trying
from effortgate.gates.verdict.results import ComparedCell
from effortgate.gates.verdict.wording import capitalised
from effortgate.reports.blocks import (
    MAIN_VIEW,
    NOTHING,
    UNPRICED_NOTE,
    Bar,
    Bars,
    Block,
    Card,
    Caution,
    Code,
    Columns,
    CostChart,
    Fold,
    Headline,
    Only,
    Page,
    Paragraph,
    Point,
    Section,
    Span,
    Table,
    Text,
    View,
    joined,
)
from effortgate.reports.charts import reward_range
from effortgate.reports.overview.advice import AdviceCard, Gate, advice_for, basis_of, benchmark_of
from effortgate.reports.overview.answer import Evidence, answer_from
from effortgate.reports.overview.curves import Curve, curves_of, in_order
from effortgate.reports.overview.scope import EVERYTHING, Scope
from effortgate.reports.overview.spending import Breakdown, Spent, Total, breakdowns, sum_up
from effortgate.reports.result import finding, interval_legend, mean_cost, reach_of, state_badge, work_of
from effortgate.tracking.basics.names import UNKNOWN, is_known
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.mirror.views import Pages
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Settings

_MOST_ADVICE_UNFOLDED = 6
_MOST_FINDINGS_UNFOLDED = 8
_ARMS = "arms"
"""The anchor of the view that holds the arms' table."""


def overview_of(
    sessions: Sequence[SessionBrief],
    expenses: Sequence[Expense],
    gates: Sequence[Gate],
    settings: Settings,
    home: str | None = None,
    pages: Pages | None = None,
) -> Page:
    """`sessions` include the deleted ones, which are losses to a comparison. `home` goes into the commands.

    With `pages`, those of the server that serves it, each figure links to its runs.
    """
    return _Overview(sessions, expenses, gates, settings, home, pages).page()


class _Overview:
    def __init__(
        self,
        sessions: Sequence[SessionBrief],
        expenses: Sequence[Expense],
        gates: Sequence[Gate],
        settings: Settings,
        home: str | None,
        pages: Pages | None,
    ) -> None:
        self.gates, self.settings, self.home, self.pages = gates, settings, home, pages
        parts, self.unpriced_models = sum_up(expenses)
        self.spent = _spent_by_scope(parts)
        self.benchmark = benchmark_of(sessions)
        self.curves = curves_of(session for session in sessions if not session.deleted)
        self.curves_in: defaultdict[Scope, list[Curve]] = defaultdict(list)
        for curve in self.curves:
            self.curves_in[Scope(category=curve.category)].append(curve)
            self.curves_in[Scope(model=curve.model)].append(curve)
        setups = {(part.model, part.harness) for part in parts}
        setups.update((model, gate.experiment.harness) for gate in gates for model in gate.experiment.all_models)
        self.harnesses = Counter(model for model, harness in setups if model and is_known(model) and harness)
        self.shared_models = {model for model, count in self.harnesses.items() if count > 1}
        """Those that ran in several harnesses, so that their name alone does not say what ran."""

    def page(self) -> Page:
        views = [
            View(scope.anchor, "Models" if scope.model else "Categories", scope.name, self.view(scope))
            for scope in self.spent
            if scope.name
        ]
        own = self.view(EVERYTHING)
        if self.curves:
            arms = self.arms_table()
            about = joined(Span("All work", link=f"#{MAIN_VIEW}"), Span("Arms", "strong"), by=" › ")
            views.insert(0, View(_ARMS, "", "Arms", [Headline("Each arm's reward and cost.", about), *arms]))
            own.append(Only(["markdown"], [Section("Arms in each category", arms)]))
        links = [Span("Open MLflow", link=self.pages.sessions({}))] if self.pages and self.spent[EVERYTHING] else []
        return Page("effortgate overview", own, links=links, views=views)

    def view(self, scope: Scope) -> list[Block]:
        spent, experiments = self.spent[scope], [gate.experiment for gate in self.gates]
        curves = self.curves_in[scope]
        evidence = Evidence(
            scope=scope,
            total=Total.of(spent),
            breakdowns=breakdowns(spent),
            curves=[curve for curve in curves if curve.category == scope.category],
            gates=[gate for gate in self.gates if gate.cells_in(scope)],
            compared=self.benchmark.cells_in(scope),
            advice=advice_for(scope, self.gates, self.benchmark, self.shared_models),
            one_setup=self.harnesses[scope.model] <= 1 if scope.model else self.harnesses.total() <= 1,
            worth_trying=worth_trying(
                [part.as_expense() for part in spent], experiments, self.home, self.settings.default_effort_of
            ),
        )
        answer = answer_from(evidence, self.home)
        steps: list[Block] = []
        for step in answer.steps:
            steps += [Paragraph(step.text), *([Code([step.code])] if step.code else [])]
        return [
            Headline(answer.headline, self.about(scope, evidence.total)),
            *([Section("", [Table(("Work", "What to run"), answer.rows)], "verdicts")] if answer.rows else []),
            *([Paragraph(answer.detail, "lede")] if answer.detail else []),
            *self.advice(evidence.advice),
            Section("What to do next", steps, "next"),
            *self.reward_against_cost(evidence.curves, [curve for curve in curves if curve.category != scope.category]),
            *self.experiments(scope, evidence.gates),
            *self.same_tasks(scope, evidence.compared),
            *self.spending(evidence),
        ]

    def about(self, scope: Scope, total: Total) -> Text:
        if not total.sessions:
            return ""
        where: Text = "All work"
        if scope.name:
            where = [Span("All work", link=f"#{MAIN_VIEW}"), " › ", Span(scope.name, "strong")]
        cost = None if total.usd is None else f"{'at least ' if total.too_low else ''}{total.amount}"
        return joined(where, Span(plural(total.sessions, "session"), link=self.runs(_tags_of(scope))), cost)

    def advice(self, all_advice: Sequence[AdviceCard]) -> list[Block]:
        cards = []
        for advice in all_advice:
            saving = Span(advice.saving, "strong") if advice.saving else None
            source = joined(advice.setup, advice.basis, self.to_report(advice.gate) if advice.gate else None)
            content: list[Block] = [Paragraph(joined(advice.evidence, saving, by=" ")), Paragraph(source, "quiet")]
            if advice.gate:
                content.append(Only(["html"], _cautions(advice.gate.readout.warnings)))
            cards.append(Card(capitalised(advice.clause), content, "good" if advice.switches else ""))
        first, rest = cards[:_MOST_ADVICE_UNFOLDED], cards[_MOST_ADVICE_UNFOLDED:]
        more = [Fold(plural(len(rest), "more verdict"), [Columns(rest, "advice")])] if rest else []
        return [Columns(first, "advice"), *more] if first else []

    def reward_against_cost(self, curves: Sequence[Curve], by_category: Sequence[Curve]) -> list[Block]:
        if not curves:
            return []
        points = [self.points(curve) for curve in curves]
        rewards = reward_range(point for some in points for point in some)
        intro = (
            "A reward scores how well a session went, from 0 to 1, so up and to the left is better. Each point is one "
            "effort's average, and its bar shows how far off that may be. Averages alone are no verdict."
        )
        cards = [self.curve_card(curve, some, rewards) for curve, some in zip(curves, points, strict=True)]
        content: list[Block] = [Paragraph(intro, "quiet"), Columns(cards, "curves")]
        if len(by_category) > 1:
            title: Text = ["In each category ", Span("reward, cost and sessions", "quiet")]
            content.append(Section(title, [Card("", [self.category_table(by_category)])]))
        return [Section("Reward against cost", [*content, *_cost_marks([*curves, *by_category])], "reward")]

    def points(self, curve: Curve) -> list[Point]:
        points = []
        for effort, means in curve.efforts.items():
            point = Point(
                effort or UNKNOWN, means.reward, means.cost, means.low, means.high, self.runs_of(curve, effort)
            )
            points.append(point if effort else point._replace(style="hollow"))
        return points

    def curve_card(self, curve: Curve, points: Sequence[Point], rewards: tuple[float, float]) -> Card:
        rows = [
            [point.label, *_figures(means, point.link)]
            for means, point in zip(curve.efforts.values(), points, strict=True)
        ]
        content: list[Block] = [
            CostChart(points, "dashed" if curve.different_work else "solid", rewards),
            Table(("Effort", *_FIGURES), rows),
        ]
        if curve.different_work:
            content.append(Caution("These efforts did different kinds of work, so compare them within one category."))
        return Card(self.in_harness(self.narrow_to(Scope(model=curve.model)), curve), content)

    def category_table(self, curves: Sequence[Curve]) -> Table:
        efforts = in_order({effort for curve in curves for effort in curve.efforts})
        rows = []
        for curve in sorted(curves, key=lambda curve: str(curve.category).casefold()):
            cells: dict[str | None, Text] = {
                effort: [f"{means.reward:.2f} ", Span(f"at {_cost(means)} ({means.n:,})", "quiet")]
                for effort, means in curve.efforts.items()
            }
            name = self.in_harness(self.narrow_to(Scope(category=curve.category)), curve)
            rows.append([name, *(cells.get(effort) for effort in efforts)])
        return Table(["Category", *(f" {effort or UNKNOWN}" for effort in efforts)], rows)

    def arms_table(self) -> list[Block]:
        """Across all work, and then in each category if there are several."""
        categories = {curve.category for curve in self.curves}
        curves = [curve for curve in self.curves if curve.category is None or len(categories) > 2]
        rows = [
            [
                joined(self.in_harness(Span(curve.model), curve), effort or "effort unknown"),
                curve.category or "all work",
                *_figures(means, self.runs_of(curve, effort)),
            ]
            for curve in sorted(curves, key=lambda curve: (curve.category or "", curve.model, curve.harness))
            for effort, means in curve.efforts.items()
        ]
        intro = Paragraph("These are plain means of the sessions that have a reward, and no verdict.", "lede")
        return [intro, Section("", [Card("", [Table(("Arm", "Work", *_FIGURES), rows)]), *_cost_marks(curves)])]

    def experiments(self, scope: Scope, gates: Sequence[Gate]) -> list[Block]:
        if not gates:
            return []
        reach = reach_of(cell for gate in gates for cell in gate.readout.cells)
        cards = []
        for gate in gates:
            readout = gate.readout
            rows = [finding(cell, readout.margin, reach, work_of(cell)) for cell in gate.cells_in(scope)]
            content: list[Block] = [] if readout.state == "conclusive" else [Paragraph(readout.summary, "quiet")]
            content += rows[:_MOST_FINDINGS_UNFOLDED]
            if rest := rows[_MOST_FINDINGS_UNFOLDED:]:
                content.append(Fold(plural(len(rest), "more comparison"), rest))
            elif readout.state == "inconclusive":
                content.append(Paragraph(readout.next_step, "quiet"))
            basis = None if readout.state == "not_started" else Span(basis_of(readout), "quiet")
            link = self.pages.readout(gate.experiment.id) if self.pages else None
            run = Span("Its run in MLflow", "quiet", link=link) if link else None
            title = joined(self.to_report(gate), state_badge(readout.state), joined(basis, run), by=" ")
            cards.append(Card(title, [*content, *_cautions(readout.warnings)]))
        intro = Paragraph("Each holds its verdict back until enough sessions are in.", "quiet")
        legend = interval_legend(cell for gate in gates for cell in gate.cells_in(scope))
        return [Section("Experiments", [intro, *cards, *legend], "gates")]

    def same_tasks(self, scope: Scope, cells: Sequence[ComparedCell]) -> list[Block]:
        if not cells:
            return []
        reach = reach_of(cells)
        content: list[Block] = [
            finding(cell, self.benchmark.margin, reach, cell.work.place, self.runs_compared(cell))
            for cell in cells
            if cell.low is not None
        ]
        if unmeasured := len(cells) - len(content):
            few = f"In {plural(unmeasured, 'comparison')} the efforts share too few tasks to measure a difference."
            content.append(Paragraph(few, "quiet"))
        content += [Caution(f"Of all work: {text}" if scope.name else text) for text in self.benchmark.warnings]
        intro = (
            "One look at finished results, task by task. Looking again as results grow gives false verdicts: that "
            "needs an experiment."
        )
        content = [Paragraph(intro, "quiet"), Card("", content), *interval_legend(cells)]
        return [Section("Efforts on the same tasks", content, "benchmark")]

    def spending(self, evidence: Evidence) -> list[Block]:
        total = evidence.total
        if not total.sessions:
            return []
        intro = "Costs are those that were logged, or else API list prices. A subscription may bill otherwise."
        cards = [Card(part.title, [self.bars(part, evidence.scope)]) for part in evidence.breakdowns]
        content: list[Block] = [Paragraph(intro, "quiet"), Columns(cards)]
        if total.too_low:
            note = "A figure with ≥ is too low."
            counts = {"unknown": total.unpriced, "partial": total.partial, "uncertain": total.uncertain}
            for state, count in counts.items():
                note += f" The cost of {plural(count, 'session')} is {state}." if count else ""
            if self.unpriced_models:
                note += " `effortgate spend` names the models that lack a price, and the setting that gives one."
            content.append(Caution(note))
        return [Section("Where the money went", content, "spend")]

    def bars(self, breakdown: Breakdown, scope: Scope) -> Bars:
        def name(key: str, value: str | None) -> Span:
            if value and key in ("model", "category"):
                return self.narrow_to(Scope(**{key: value}))
            return Span(value or f"{key} unknown", "quiet" if key == "effort" else "")

        def bar(label: Text, total: Total, link: str | None, share: float) -> Bar:
            amount = f"≥ {total.amount}" if total.too_low and total.usd is not None else total.amount
            return Bar(label, amount, Span(plural(total.sessions, "session"), link=link), share)

        bars = [
            bar(joined(*map(name, values, values.values())), total, self.runs({**_tags_of(scope), **values}), share)
            for values, total, share in breakdown.bars
        ]
        if breakdown.rest:
            bars.append(bar(Span(f"{breakdown.n_rest:,} others", "quiet"), breakdown.rest, None, 0))
        return Bars((breakdown.title, ">Sessions", ">Cost"), bars)

    def narrow_to(self, scope: Scope) -> Span:
        return Span(scope.name or "", link=f"#{scope.anchor}" if scope in self.spent else None)

    def in_harness(self, name: Span, curve: Curve) -> Text:
        return [name, " ", Span(f"in {curve.harness}", "quiet")] if curve.model in self.shared_models else name

    def to_report(self, gate: Gate) -> Span:
        return Span(gate.experiment.name, link=self.pages.report(gate.experiment.id) if self.pages else None)

    def runs(self, tags: Mapping[str, str | None], rewarded: bool = False) -> str | None:
        return self.pages.sessions(tags, rewarded) if self.pages else None

    def runs_of(self, curve: Curve, effort: str | None) -> str | None:
        tags = {"harness": curve.harness, "model": curve.model, "effort": effort}
        return self.runs(tags | _tags_of(Scope(category=curve.category)), rewarded=True)

    def runs_compared(self, cell: ComparedCell) -> str | None:
        category = None if cell.category == POOLED else cell.category
        tags = {"harness": cell.harness, "model": cell.model, "category": category}
        return self.runs({name: value for name, value in tags.items() if value}, rewarded=True)


_FIGURES = (">Reward", ">95% range", ">Cost", ">Sessions")


def _figures(means: Means, link: str | None) -> list[Text]:
    interval = NOTHING if means.low is None else f"{means.low:.2f}–{means.high:.2f}"
    return [f"{means.reward:.2f}", Span(interval, "quiet"), _cost(means), Span(f"{means.n:,}", link=link)]


def _cost(means: Means) -> str:
    return mean_cost(means.cost, means.unpriced, means.partial_costs)


def _cost_marks(curves: Sequence[Curve]) -> list[Block]:
    priced = [means for curve in curves for means in curve.efforts.values() if means.cost is not None]
    notes = [
        UNPRICED_NOTE if any(means.unpriced for means in priced) else None,
        "A cost with ≥ lacks unpriced or unlogged calls." if any(means.partial_costs for means in priced) else None,
    ]
    return [Paragraph(joined(*notes, by=" "), "quiet")] if any(notes) else []


def _cautions(warnings: Sequence[str]) -> list[Block]:
    cautions = [Caution(warning) for warning in warnings]
    folded = Fold(Span(plural(len(cautions), "caution"), tone="warn"), cautions)
    return [Only(["html"], [folded]), Only(["markdown"], cautions)] if cautions else []


def _tags_of(scope: Scope) -> dict[str, str]:
    return {key: value for key, value in scope._asdict().items() if value}


def _spent_by_scope(parts: Sequence[Spent]) -> dict[Scope, list[Spent]]:
    """A category or model gets no view of its own if it is the only one."""
    categories: defaultdict[Scope, list[Spent]] = defaultdict(list)
    models: defaultdict[Scope, list[Spent]] = defaultdict(list)
    for part in parts:
        categories[Scope(category=part.category)].append(part)
        if is_known(part.model):
            models[Scope(model=part.model)].append(part)
    found = {EVERYTHING: list(parts)}
    for scopes in (models, categories):
        if len(scopes) > 1:
            found |= {scope: scopes[scope] for scope in sorted(scopes, key=lambda scope: str(scope.name).casefold())}
    return found
