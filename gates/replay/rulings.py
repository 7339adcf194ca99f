"""Where each treatment of a replay stands: the tasks that count for it, up to its verdict."""

from collections.abc import Sequence

from msgspec.structs import replace

from effortgate.experiments.replay.history import History, SlotOutcome
from effortgate.gates.stats.betting import verdicts_at
from effortgate.gates.stats.intervals import ALPHA
from effortgate.gates.verdict.evidence import ArmSessions, Evidence, Pair, Work
from effortgate.gates.verdict.judge import Ruling, judge
from effortgate.tracking.sessions.brief import SessionBrief

SUCH_TASKS = "on tasks like those replayed"


def rulings_of(history: History) -> list[Ruling]:
    """One for each treatment, in the definition's order. They share the chance of a false verdict."""
    return [_first_ruling(history, treatment) for treatment in history.replay.treatments]


def _first_ruling(history: History, treatment: str) -> Ruling:
    """At the first verdict that nothing objects to, or else on all the tasks that are back."""
    replay = history.replay
    pairs = _pairs_back(history, treatment)
    alpha = ALPHA / len(replay.treatments)
    (cell,) = replay.cells
    work = Work(
        replay.vary, replay.harness, cell.model, replay.effort, (cell.category,), SUCH_TASKS, len(history.tasks)
    )

    def after(n_tasks: int) -> Ruling:
        so_far = pairs[:n_tasks]
        control = _arm(replay.control, [pair.control for pair in so_far])
        tested = _arm(treatment, [pair.treatment for pair in so_far])
        return judge(Evidence(control, tested, "betting", alpha, replay.margin, work, so_far, randomised=True))

    rulings = map(after, verdicts_at([pair.difference for pair in pairs], alpha, replay.margin))
    return next((ruling for ruling in rulings if ruling.is_decided), None) or after(len(pairs))


def _pairs_back(history: History, treatment: str) -> list[Pair]:
    """A task counts only once all before it are back, so that quick ones do not jump the queue."""
    pairs = []
    for task in history.tasks:
        of_control = history.outcomes_of(task, history.replay.control)
        of_treatment = history.outcomes_of(task, treatment)
        if of_control is None or of_treatment is None:
            break
        pairs.append(Pair(task, list(map(_graded, of_control)), list(map(_graded, of_treatment))))
    return pairs


def _graded(outcome: SlotOutcome) -> SessionBrief | None:
    """The session with its grade as the reward, which no rating replaces."""
    session = outcome.attempt.session if outcome.attempt else None
    return session and replace(session, reward=outcome.reward, reward_source="check")


def _arm(name: str, by_task: Sequence[Sequence[SessionBrief | None]]) -> ArmSessions:
    attempts = [session for repeats in by_task for session in repeats]
    counted = [session for session in attempts if session]
    return ArmSessions(name, counted, lost=len(attempts) - len(counted))
