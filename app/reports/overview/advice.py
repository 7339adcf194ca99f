"""The advice that the overview shows. A verdict comes from a gate, or from one look at a benchmark's shared tasks."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from effortgate.experiments.definition import POOLED, Experiment
from effortgate.gates.finished.findings import compare_sessions
from effortgate.gates.saving import Saving
from effortgate.gates.verdict import wording
from effortgate.gates.verdict.advice import Advice, advise
from effortgate.gates.verdict.client_settings import client_settings
from effortgate.gates.verdict.counting import Question
from effortgate.gates.verdict.evidence import TASK
from effortgate.gates.verdict.results import CellResult, ClientSetting, ComparedCell, Readout
from effortgate.reports.overview.scope import Scope
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.basics.wording import plural, times
from effortgate.tracking.sessions.brief import SessionBrief

COMPARED_TASKS = "on tasks like those compared"


class Gate(NamedTuple):
    """An experiment with its readout."""

    experiment: Experiment
    readout: Readout
    savings: Sequence[Saving] = ()

    def cells_in(self, scope: Scope) -> list[CellResult]:
        return [cell for cell in self.readout.cells if scope.holds(self.experiment, cell)]


class Benchmark(NamedTuple):
    """The efforts that ran the same tasks outside any experiment, as `compare` judges them."""

    cells: list[ComparedCell]
    margin: float
    warnings: list[str]

    def cells_in(self, scope: Scope) -> list[ComparedCell]:
        """A verdict across categories says nothing about one of them."""
        return [
            cell for cell in self.cells if scope.category in (None, cell.category) and scope.model in (None, cell.model)
        ]


class AdviceCard(NamedTuple):
    """What to run for one kind of work, and why."""

    action: str
    """Such as `use medium effort`."""
    place: str
    """Such as `for triage`. It may be empty."""
    cell: CellResult
    """The comparison that it rests on."""
    evidence: str
    basis: str
    """How the arms were compared."""
    switches: bool
    gate: Gate | None
    saving: str | None
    settings: Sequence[ClientSetting]
    """What makes a switch stick, without undoing the advice for any other work."""
    setup: str
    """The model that it is about, with the harness if it ran in several. Empty where models are compared."""

    @property
    def clause(self) -> str:
        return f"{self.action} {self.place}".strip()


def benchmark_of(sessions: Iterable[SessionBrief]) -> Benchmark:
    """Daily work gets no verdict here: it grows between two visits, and a look at each visit would find false ones."""
    on_tasks = [session for session in sessions if TASK in session.tags and session.assignment is None]
    findings = compare_sessions(on_tasks, Question())
    paired = [cell for cell in findings.cells if cell.paired]
    return Benchmark(paired, findings.margin, findings.warnings if paired else [])


def advice_for(scope: Scope, gates: Sequence[Gate], benchmark: Benchmark, shared: Set[str]) -> list[AdviceCard]:
    """Switches come first. Of several verdicts on the same arms and work, the latest randomised one stands.

    `shared` are the models that ran in several harnesses.
    """
    found: list[tuple[Advice, Gate | None]] = [(advice, None) for advice in advise(benchmark.cells)]
    found += [(advice, gate) for gate in sorted(gates, key=_weight) for advice in advise(gate.readout.cells)]
    standing = {}
    for advice, gate in found:
        cell = _rests_on(advice)[0]
        key = _setup(advice, shared), _place(advice, gate), frozenset((cell.control, cell.treatment))
        standing[key] = advice, gate
    everywhere = [advice for advice, _ in standing.values()]
    # "Use medium" and "keep high" can both hold for one kind of work, each against its own rival.
    per_place = Counter((setup, place) for setup, place, _ in standing)

    cards = []
    for (setup, place, _), (advice, gate) in standing.items():
        in_scope = gate.cells_in(scope) if gate else benchmark.cells_in(scope)
        if not advice.stale and any(cell is other for cell in advice.cells for other in in_scope):
            shown = _rests_on(advice)
            savings = gate.savings if gate else ()
            card = AdviceCard(
                action=wording.action(advice, name_rivals=per_place[setup, place] > 1),
                place=place,
                cell=shown[0],
                evidence=" ".join(map(_evidence, shown)),
                basis=basis_of(gate.readout) if gate else "One look at finished results",
                switches=advice.winner is not None,
                gate=gate,
                saving=next((saving.in_short for saving in savings if saving.cell is advice.winner), None),
                settings=client_settings(everywhere, about=advice) if advice.winner else [],
                setup=setup,
            )
            cards.append(card)
    return sorted(cards, key=lambda card: not card.switches)


def basis_of(readout: Readout) -> str:
    if readout.design == "observational":
        return "Observed, not randomised"
    return "Randomised, on the same tasks" if any(cell.paired for cell in readout.cells) else "Randomised"


def _weight(gate: Gate) -> tuple[bool, float]:
    released_at = gate.readout.released_at
    return gate.readout.design == "randomised", released_at.timestamp() if released_at else 0.0


def _rests_on(advice: Advice) -> list[CellResult]:
    deciding = advice.winner or advice.unpriced
    return [deciding] if deciding else [cell for cell in advice.cells if cell.is_decided]


def _setup(advice: Advice, shared: Set[str]) -> str:
    model, harness = advice.work.model, advice.work.harness
    return f"{model} in {harness}" if harness and model in shared else model or ""


def _place(advice: Advice, gate: Gate | None) -> str:
    category = advice.cells[0].category
    if gate is None:
        place = COMPARED_TASKS if category in (POOLED, UNCATEGORIZED) else f"for {category}"
        return f"{place} (every task tied)" if advice.winner and advice.winner.all_tied else place
    if gate.experiment.kind == "replay" or gate.experiment.pool:
        return advice.work.place.removesuffix(f" on {advice.work.model}")
    return "" if category == UNCATEGORIZED else f"for {category}"


def _evidence(cell: CellResult) -> str:
    size = plural(cell.n_tasks, "task") if cell.n_tasks else plural(cell.n_control + cell.n_treatment, "session")
    cost = f", at {times(cell.cost_ratio)} the cost" if cell.cost_ratio else ""
    return f"Over {size}, {cell.treatment} did {wording.RELATIONS[str(cell.verdict)]} {cell.control}{cost}."
