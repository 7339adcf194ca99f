"""The top of a view: the answer in a sentence, and what to do next."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from effortgate.gates.spend import WorthTrying
from effortgate.gates.verdict.results import ComparedCell, Staleness
from effortgate.gates.verdict.watching import awaiting_retest
from effortgate.gates.verdict.wording import capitalised
from effortgate.reports.overview.advice import AdviceCard, Gate
from effortgate.reports.overview.curves import Curve
from effortgate.reports.overview.scope import Scope
from effortgate.reports.overview.spending import Breakdown, Total
from effortgate.tracking.basics.names import is_known
from effortgate.tracking.basics.wording import command_to_type, plural

MOST_IN_HEADLINE = 2
"""More pieces of advice than this go into a table."""
MOST_GATE_STEPS = 2
MOST_SWITCHES = 2
"""How many switches get their settings among the steps. A narrowed view, or a report, has the others'."""


class Step(NamedTuple):
    text: str
    code: str | None = None
    """A command, or a line of settings."""


class Answer(NamedTuple):
    headline: str
    detail: str
    steps: list[Step]
    rows: Sequence[tuple[str, str]] = ()
    """Where the headline cannot hold all the advice: each kind of work, with what to do."""


class Evidence(NamedTuple):
    """All that is known of one scope."""

    scope: Scope
    total: Total
    breakdowns: list[Breakdown]
    curves: list[Curve]
    gates: list[Gate]
    compared: list[ComparedCell]
    advice: list[AdviceCard]
    one_setup: bool
    """Whether there is only one model, in one harness, so that advice need not name it."""
    worth_trying: WorthTrying | None


def answer_from(evidence: Evidence, home: str | None) -> Answer:
    """`home` goes into the commands, where the user had to name it."""
    home_option = ["--home", home] if home else []
    if not evidence.total.sessions and not evidence.gates:
        return _nothing_yet(home_option)
    steps = _steps(evidence, home_option)
    if evidence.advice:
        headline, rows = _advice_in_short(evidence)
        return Answer(headline, _still_open(evidence), steps, rows)
    if stale := _stale(evidence):
        headline = "A verdict is stale" if len(stale) == 1 else f"{len(stale):,} verdicts are stale"
        return Answer(f"{headline}, so there is no advice until the work is tested again.", "", steps)
    if evidence.gates or evidence.curves:
        return Answer(*_no_verdict(evidence), steps)
    return Answer(*_costs_only(evidence), steps)


def _stale(evidence: Evidence) -> list[tuple[Gate, Staleness]]:
    experiments = [gate.experiment for gate in evidence.gates]
    return [
        (gate, stale)
        for gate in evidence.gates
        for stale in awaiting_retest(gate.experiment, gate.cells_in(evidence.scope), experiments)
    ]


def _nothing_yet(home_option: list[str]) -> Answer:
    return Answer(
        "There are no sessions yet.",
        "A session is one run of your agent. Once there are some, this page says where the money goes, and which "
        "reasoning effort is worth its cost.",
        [
            Step("Read the logs that your agents have already written:", command_to_type("import", *home_option)),
            Step("Or judge a benchmark that you have already run:", command_to_type("compare", "results.csv")),
            Step("Or look around a simulated history first:", command_to_type("demo")),
        ],
    )


def _advice_in_short(evidence: Evidence) -> tuple[str, list[tuple[str, str]]]:
    advice = evidence.advice
    setups = {one.setup for one in advice}
    if len(advice) <= MOST_IN_HEADLINE and len(setups) == 1:
        places: dict[str, list[str]] = {}
        for one in advice:
            places.setdefault(one.action, []).append(one.place)
        sentence = ", and ".join(f"{action} {' and '.join(filter(None, at))}".strip() for action, at in places.items())
        if advice[0].setup and not evidence.one_setup:
            sentence = f"with {advice[0].setup}, {sentence}"
        return f"{capitalised(sentence)}.", []

    rows = []
    for one in advice:
        model = f"with {one.setup}" if one.setup and not evidence.one_setup else ""
        rows.append((capitalised(f"{one.place} {model}".strip() or "all work"), capitalised(one.action)))
    if len({one.action for one in advice}) == 1:
        return f"{capitalised(advice[0].action)} for each of these {len(rows)} kinds of work.", rows
    return "Which to use depends on the work.", rows


def _still_open(evidence: Evidence) -> str:
    cells = [*evidence.compared, *(cell for gate in evidence.gates for cell in gate.cells_in(evidence.scope))]
    undecided = sum(cell.verdict in (None, "inconclusive") for cell in cells)
    if not undecided:
        return ""
    return f"{undecided:,} of {plural(len(cells), 'comparison')} {'has' if undecided == 1 else 'have'} no verdict yet."


def _no_verdict(evidence: Evidence) -> tuple[str, str]:
    where = f" for {evidence.scope.name}" if evidence.scope.name else ""
    states = {gate.readout.state for gate in evidence.gates}
    means = "The averages below describe what happened. They do not show what to use." if evidence.curves else ""
    if "observing" in states:
        why = "an experiment is still collecting sessions"
    elif states - {"not_started"} or evidence.compared:
        why = "the results so far do not settle it"
    elif states:
        why = "no session has counted towards an experiment"
    else:
        why = "no experiment has compared efforts" + (" on this work alone" if evidence.scope.category else "")
    return f"No verdict yet{where}: {why}.", means


def _costs_only(evidence: Evidence) -> tuple[str, str]:
    total, scope = evidence.total, evidence.scope
    sessions = plural(total.sessions, "session")
    if scope.name:
        sessions += f" of {scope.name}"
    detail = (
        "Whether a lower effort would do as well is not known yet. That takes rewards: scores for how the work went."
    )
    if total.usd is None:
        return f"The cost of {sessions} is unknown.", detail
    headline = f"{sessions} cost {'at least ' if total.too_low else ''}{total.amount}"
    dearest = evidence.breakdowns[0].bars[0]
    model, effort = dearest.values["model"], dearest.values["effort"]
    if total.usd and is_known(model) and (is_known(effort) or not scope.model):
        what = [] if scope.model else [f"on {model}"]
        if is_known(effort):
            what.append(f"at {effort} effort")
        share = "all" if dearest.share == 1 else f"{min(dearest.share, 0.99):.0%}"
        if is_known(effort) or all(bar.values["model"] != model for bar in evidence.breakdowns[0].bars[1:]):
            headline += f", {share} of it {' '.join(what)}"
    return f"{headline}.", detail


def _steps(evidence: Evidence, home_option: list[str]) -> list[Step]:
    waiting = [gate for gate in evidence.gates if gate.readout.state in ("observing", "not_started")]
    waiting.sort(key=lambda gate: gate.readout.state != "observing")
    steps = _settings_to_make(evidence.advice) + [_step_for(gate, home_option) for gate in waiting[:MOST_GATE_STEPS]]
    for gate, stale in _stale(evidence):
        text = f"The verdict of {gate.experiment.name} is stale: {stale.why}. To test again:"
        steps.append(Step(text, f"{stale.retest} {shlex.join(home_option)}".strip()))
    if suggestion := evidence.worth_trying:
        steps += [Step(*step) for step in suggestion.steps]
    if evidence.gates:
        return steps or [Step("See each experiment's readout in full:", command_to_type("gate", *home_option))]

    scope = evidence.scope
    narrowed = ["--category", scope.category] if scope.category else ["--model", scope.model] if scope.model else []
    if any(len(curve.efforts) > 1 for curve in evidence.curves):
        text = (
            "See every comparison in full:" if evidence.compared else "If this work is finished, judge it in one look:"
        )
        steps.append(Step(text, command_to_type("compare", *narrowed, *home_option)))
    if not evidence.curves:
        steps.append(
            Step("Give your recent sessions a reward, with one key each:", command_to_type("rate", *home_option))
        )
    if not steps:
        steps.append(Step("Set a second effort against this one:", command_to_type("experiment", "start", "--help")))
    return steps


def _settings_to_make(advice: Sequence[AdviceCard]) -> list[Step]:
    steps: dict[str, Step] = {}
    for switch in [one for one in advice if one.settings][:MOST_SWITCHES]:
        for setting in switch.settings:
            steps.setdefault(setting.line, Step(setting.instruction, setting.line))
    return list(steps.values())


def _step_for(gate: Gate, home_option: list[str]) -> Step:
    name = gate.experiment.name
    lacks_sessions = any(min(cell.n_control, cell.n_treatment) < (cell.target or 0) for cell in gate.readout.cells)
    if lacks_sessions and gate.readout.state == "observing" and gate.experiment.kind == "live":
        return Step(f"Start your sessions with `effortgate run` until the experiment {name} has enough.")
    if gate.readout.state == "observing" or gate.experiment.kind == "replay":
        return Step(f"Finish the experiment {name}. {gate.readout.next_step_now}")
    return Step(
        f"No session counts towards the experiment {name} yet. Start yours with `effortgate run`, or see why:",
        command_to_type("gate", name, *home_option),
    )
