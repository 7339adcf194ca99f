"""What the verdicts say to use. A verdict comes from a gate, or from one look at a benchmark's shared tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from effortgate.experiments.definition import POOLED, Cell, Experiment, Replay
from effortgate.gates.compare import sentences as compare_sentences
from effortgate.gates.compare.comparison import compare_sessions
from effortgate.gates.compare.question import Question
from effortgate.gates.compare.results import ComparedCell
from effortgate.gates.readout import sentences
from effortgate.gates.readout.advice import settings_for
from effortgate.gates.readout.arm_sessions import TASK
from effortgate.gates.readout.client_settings import ClientSetting
from effortgate.gates.readout.results import CellResult, Readout
from effortgate.gates.replay.sentences import SUCH_TASKS
from effortgate.reports.overview.scope import Scope
from effortgate.reports.savings import Saving
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.basics.wording import plural, times
from effortgate.tracking.sessions.brief import SessionBrief

COMPARED_TASKS = "on tasks like those compared"
_RELATIONS = {"better": "did better than", "worse": "did worse than", "no_worse": "did no worse than"}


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


class Advice(NamedTuple):
    """What to run for one kind of work, and why."""

    action: str
    """Such as `use medium effort`."""
    preference: str
    """The same with its rival named, such as `prefer medium effort to high`."""
    place: str
    """Such as `for triage`. It may be empty."""
    cell: CellResult
    """The comparison that it rests on."""
    evidence: str
    basis: str
    """How the arms were compared."""
    switches: bool
    gate: Gate | None = None
    saving: str | None = None
    settings: Sequence[ClientSetting] = ()
    """The lines of the client's settings that make a switch stick."""
    setup: str = ""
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


def advice_for(scope: Scope, gates: Sequence[Gate], benchmark: Benchmark, shared: Set[str]) -> list[Advice]:
    """Switches come first. Of several verdicts on the same arms and work, the latest randomised one stands.

    `shared` are the models that ran in several harnesses.
    """
    standing: dict[tuple[str, str, frozenset[str]], Advice] = {}
    found = _from_benchmark(benchmark, scope, shared)
    for gate in sorted(gates, key=_weight):
        found += _from_gate(gate, scope, shared)
    for advice in found:
        standing[advice.setup, advice.place, frozenset((advice.cell.control, advice.cell.treatment))] = advice

    # "Use medium" and "keep high" can both hold for one kind of work, each against its own rival.
    per_place = Counter((setup, place) for setup, place, _ in standing)
    chosen = [
        advice._replace(action=advice.preference) if per_place[setup, place] > 1 else advice
        for (setup, place, _), advice in standing.items()
    ]
    return sorted(chosen, key=lambda advice: not advice.switches)


def _weight(gate: Gate) -> tuple[bool, float]:
    released_at = gate.readout.released_at
    return gate.readout.design == "randomised", released_at.timestamp() if released_at else 0.0


def _from_gate(gate: Gate, scope: Scope, shared: Set[str]) -> list[Advice]:
    experiment = gate.experiment
    by_cell: defaultdict[Cell, list[CellResult]] = defaultdict(list)
    for cell in gate.cells_in(scope):
        by_cell[cell.key].append(cell)
    winners = {cell.key: cell for cell in sentences.recommended(gate.readout.cells)}
    found = []
    for key, cells in by_cell.items():
        place = _place(experiment, cells[0])
        rivals = [cell for cell in gate.readout.cells if cell.key == key]
        if advice := _advise(rivals, winners.get(key), experiment.vary, place, basis_of(gate.readout)):
            saving = next((saving.in_short for saving in gate.savings if saving.cell is advice.cell), None)
            work = SUCH_TASKS.removeprefix("on ") if isinstance(experiment, Replay) else None
            settings = settings_for(experiment, rivals, work) if advice.switches else []
            setup = _setup(key.model, experiment.harness, shared)
            found.append(advice._replace(gate=gate, saving=saving, settings=settings, setup=setup))
    return found


def _setup(model: str | None, harness: str | None, shared: Set[str]) -> str:
    return f"{model} in {harness}" if harness and model in shared else model or ""


def _place(experiment: Experiment, cell: CellResult) -> str:
    if isinstance(experiment, Replay):
        return SUCH_TASKS
    if experiment.pool:
        return f"across {', '.join(experiment.categories) or 'all categories'}"
    return "" if cell.category == UNCATEGORIZED else f"for {cell.category}"


def basis_of(readout: Readout) -> str:
    if readout.design == "observational":
        return "Observed, not randomised"
    return "Randomised, on the same tasks" if any(cell.paired for cell in readout.cells) else "Randomised"


def _from_benchmark(benchmark: Benchmark, scope: Scope, shared: Set[str]) -> list[Advice]:
    found = []
    for section in compare_sentences.sections(benchmark.cells_in(scope)):
        first = section[0]
        place = COMPARED_TASKS if first.category in (POOLED, UNCATEGORIZED) else f"for {first.category}"
        winner = compare_sentences.best_treatment(section)
        if winner and winner.all_tied:
            place += " (every task tied)"
        if advice := _advise(section, winner, "effort", place, "One look at finished results"):
            settings = compare_sentences.settings_for(section, Question()) if winner else []
            found.append(advice._replace(settings=settings, setup=_setup(first.model, first.harness, shared)))
    return found


def _advise(cells: Sequence[CellResult], winner: CellResult | None, vary: str, place: str, basis: str) -> Advice | None:
    """`cells` set several treatments against one control."""
    decided = [cell for cell in cells if cell.verdict in _RELATIONS]
    if not decided:
        return None
    control = _arm_in_words(decided[0].control, vary)
    unpriced = [
        cell for cell in decided if cell.verdict == "no_worse" and None in (cell.cost_control, cell.cost_treatment)
    ]
    if winner:
        shown = [winner]
        action = f"use {_arm_in_words(winner.treatment, vary)}"
        preference = f"prefer {_arm_in_words(winner.treatment, vary)} to {winner.control}"
    elif unpriced:
        shown = unpriced[:1]
        action = preference = f"use the cheaper of {shown[0].treatment} and {control}"
    else:
        shown = decided
        preference = f"prefer {control} to {' and '.join(cell.treatment for cell in decided)}"
        action = f"keep {control}" if len(decided) == len(cells) else preference
    evidence = " ".join(map(_evidence, shown))
    return Advice(action, preference, place, shown[0], evidence, basis, switches=winner is not None)


def _arm_in_words(arm: str, vary: str) -> str:
    if vary == "effort":
        return "no reasoning effort" if arm == "none" else f"{arm} effort"
    return f"{vary.removeprefix('tag:')} {arm}" if vary.startswith("tag:") else arm


def _evidence(cell: CellResult) -> str:
    size = plural(cell.n_tasks, "task") if cell.n_tasks else plural(cell.n_control + cell.n_treatment, "session")
    cost = f", at {times(cell.cost_ratio)} the cost" if cell.cost_ratio else ""
    return f"Over {size}, {cell.treatment} {_RELATIONS[str(cell.verdict)]} {cell.control}{cost}."
