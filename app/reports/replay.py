"""What a replay adds to a result's page: its tasks by arms, and where the answers are. No diff or prompt is in it."""

import math
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple

from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.grades import CHECK_SUFFIX
from effortgate.gates.verdict.results import AttemptResult, ReplayReadout
from effortgate.reports.blocks import (
    Block,
    Card,
    Code,
    Fold,
    Grid,
    Only,
    Paragraph,
    Section,
    Span,
    Square,
    Table,
    Text,
    Tone,
    joined,
)
from effortgate.tracking.basics.wording import dollars, plural

_Kind = Literal["passed", "partial", "failed", "lost", "waiting"]
_KINDS: dict[_Kind, Square] = {
    "passed": Square("✓", "passed", "full reward"),
    "partial": Square("5", "partial", "part of it, in tenths"),
    "failed": Square("×", "failed", "no reward"),
    "lost": Square("?", "lost", "lost for good"),
    "waiting": Square("·", "waiting", "not run, or not back"),
}
_TONES: dict[_Kind, Tone] = {"passed": "good", "partial": "warn", "failed": "bad"}
_FLAGGED = Square("", "flagged", "hit a limit, or reached into the checkout")
_UNCOUNTED = Square("", "passed uncounted", "faded: no figure rests on it")
_MOST_TASKS_IN_MARKDOWN = 30
"""So that it fits into a pull request."""
_MOST_TASKS_UNFOLDED = 20
_LONGEST_SUBJECT = 100


class _ArmOnTask(NamedTuple):
    arm: str
    attempts: list[AttemptResult]
    """Those that are back, one for each round."""

    @property
    def reward(self) -> float | None:
        """The mean, if every attempt has one."""
        rewards = [attempt.reward for attempt in self.attempts if attempt.reward is not None]
        return fmean(rewards) if rewards and len(rewards) == len(self.attempts) else None

    @property
    def cost(self) -> float | None:
        """The mean of an attempt, if every one's is known."""
        costs = [attempt.cost_usd for attempt in self.attempts if attempt.cost_usd is not None]
        return fmean(costs) if costs and len(costs) == len(self.attempts) else None

    @property
    def kind(self) -> _Kind:
        if any(attempt.reward is None for attempt in self.attempts):
            return "lost"
        if (reward := self.reward) is None:
            return "waiting"
        return "failed" if reward == 0 else "passed" if reward == 1 else "partial"

    @property
    def symbol(self) -> str:
        if self.kind == "partial" and self.reward:
            return str(min(round(10 * self.reward), 9))
        return _KINDS[self.kind].symbol

    @property
    def result(self) -> str:
        if (reward := self.reward) is None:
            return _KINDS[self.kind].title
        # Rounding must not make a part of the reward look like all or none of it.
        return f"{min(max(reward, 0.01), 0.99):.2f}" if self.kind == "partial" else f"{reward:g}"

    @property
    def is_uncounted(self) -> bool:
        """Whether it has a result on which no figure rests."""
        return not any(attempt.counted for attempt in self.attempts) and self.kind != "waiting"

    @property
    def flags(self) -> list[str]:
        """What may have made its reward other than the arm deserves."""
        flags = [f"hit the {limit} limit" for limit in sorted({one.limit for one in self.attempts if one.limit})]
        if any(attempt.reached_checkout for attempt in self.attempts):
            flags.append("reached into the checkout")
        return flags

    @property
    def remarks(self) -> list[str]:
        remarks = [*self.flags, *dict.fromkeys(attempt.why_lost for attempt in self.attempts if attempt.why_lost)]
        if discarded := sum(attempt.discarded_changes for attempt in self.attempts):
            remarks.append(f"changed {plural(discarded, 'frozen file')}")
        return [*remarks, "not counted"] if self.is_uncounted else remarks

    @property
    def diff_names(self) -> list[str]:
        return [f"{attempt.attempt}.diff" for attempt in self.attempts if attempt.attempt]

    @property
    def check_names(self) -> list[str]:
        return [f"{attempt.attempt}{CHECK_SUFFIX}" for attempt in self.attempts if attempt.attempt]


class _Task(NamedTuple):
    number: int
    """Its place in the replay's order, from 1."""
    name: str
    subject: str
    arms: list[_ArmOnTask]
    """The control first."""

    @property
    def gap(self) -> float:
        """Between the best arm and the worst, of those that have a reward."""
        rewards = [reward for arm in self.arms if (reward := arm.reward) is not None]
        return max(rewards, default=0.0) - min(rewards, default=0.0)

    @property
    def title(self) -> str:
        return f"“{self.subject}” ({self.name})" if self.subject else self.name


def task_blocks(
    replay: Experiment,
    readout: ReplayReadout,
    diffs: Path | None = None,
    subjects: Mapping[str, str] | None = None,
    links_to_files: bool = True,
) -> list[Block]:
    """Give the folder of `diffs`, and the tasks' `subjects`, only for a page that stays on this machine."""
    tasks = _tasks(replay, readout, subjects or {})
    if not tasks:
        return []
    folder = diffs if diffs and diffs.is_dir() else None
    links = {path.name: path.as_uri() for path in folder.iterdir()} if folder and links_to_files else {}
    answers = [*_how_to_read(replay, tasks, folder), *_task_tables(replay.arms, tasks, links)]
    return [_grid(replay, tasks, readout.total_tasks), Section("Read the answers", answers)]


def _tasks(replay: Experiment, readout: ReplayReadout, subjects: Mapping[str, str]) -> list[_Task]:
    """Those on which anything is back, in their order."""
    dropped = set(readout.dropped_tasks)
    numbers = {task: number for number, task in enumerate((task for task in replay.tasks if task not in dropped), 1)}
    tasks = []
    for task in readout.tasks:
        arms = [_ArmOnTask(arm, [one for one in task.attempts if one.arm == arm]) for arm in replay.arms]
        subject = subjects.get(task.task, "")
        if len(subject) > _LONGEST_SUBJECT:
            subject = f"{subject[:_LONGEST_SUBJECT].rstrip()}…"
        tasks.append(_Task(numbers[task.task], task.task, subject, arms))
    return tasks


def _grid(replay: Experiment, tasks: Sequence[_Task], total: int) -> Section:
    rows = [(arm, [_square(task, task.arms[index]) for task in tasks]) for index, arm in enumerate(replay.arms)]
    styles = {style for _, squares in rows for square in squares for style in square.styles.split()}
    legend = [square for square in (*_KINDS.values(), _FLAGGED, _UNCOUNTED) if square.styles.split()[-1] in styles]
    intro = "Each column is a task, in the random order in which they count."
    if any(len(arm.attempts) > 1 for task in tasks for arm in task.arms):
        intro += " A square is the mean over the rounds."
    if total > len(tasks):
        intro += f" Nothing is back from the other {plural(total - len(tasks), 'task')}."
    grid = Grid([task.number for task in tasks], rows, legend)
    return Section("Tasks by arms", [Paragraph(intro, "quiet"), Card("", [grid])])


def _square(task: _Task, arm: _ArmOnTask) -> Square:
    styles = arm.kind + (" flagged" if arm.flags else "") + (" uncounted" if arm.is_uncounted else "")
    return Square(arm.symbol, styles, f"{task.title}: {', '.join([arm.result, *arm.remarks])}", f"#task-{task.number}")


def _how_to_read(replay: Experiment, tasks: Sequence[_Task], folder: Path | None) -> list[Block]:
    """With the command that shows two answers side by side, on a task on which the arms are furthest apart."""
    where = "in a folder on this machine" if folder else "in the home of the machine that ran it"
    kept = f"Each attempt's diff and its check's output are kept {where}, and are never sent to MLflow."
    text = f"Tests can tie where quality does not. {kept}"
    commands = [shlex.join(["cd", str(folder or f"mlruns/replays/{replay.id}")])]
    for task in sorted(tasks, key=lambda task: -task.gap):
        control, *treatments = task.arms
        answered = [arm for arm in treatments if arm.diff_names]
        if control.diff_names and answered:
            other = max(answered, key=lambda arm: abs((arm.reward or 0.0) - (control.reward or 0.0)))
            text += f" To read {control.arm} and {other.arm} on {task.title}:"
            commands.append(shlex.join(["diff", "--side-by-side", control.diff_names[0], other.diff_names[0]]))
            break
    return [Paragraph(text, "quiet"), Code(commands)]


def _task_tables(arms: Sequence[str], tasks: Sequence[_Task], links: Mapping[str, str]) -> list[Block]:
    differing: list[_Task] = []
    others: list[_Task] = []
    for task in tasks:
        (others if math.isclose(task.gap, 0, abs_tol=1e-9) else differing).append(task)
    shows_others = len(tasks) <= _MOST_TASKS_UNFOLDED or not differing
    folds = [
        Card("", [Fold(Span(f"{title} {plural(len(some), 'task')}", "strong"), [_table(arms, some, links)], is_open)])
        for title, some, is_open in (
            ("The arms differ on", differing, True),
            ("They tie, or lack a result, on", others, shows_others),
        )
        if some
    ]
    widest = sorted(tasks, key=lambda task: -task.gap)[:_MOST_TASKS_IN_MARKDOWN]
    short: list[Block] = [_table(arms, sorted(widest, key=lambda task: task.number), {}, most_columns=len(arms))]
    if len(widest) < len(tasks):
        note = f"The arms are furthest apart on these {len(widest)} tasks. The HTML report lists all {len(tasks):,}."
        short.insert(0, Paragraph(note))
    return [Only(["html"], folds), Only(["markdown"], short)]


def _table(arms: Sequence[str], tasks: Sequence[_Task], links: Mapping[str, str], most_columns: int = 3) -> Table:
    """A column for each arm, or where so many would not fit on the page, a row."""

    def name(task: _Task) -> Text:
        title = [task.subject, Span(task.name, "quiet")] if task.subject else [task.name]
        return joined(Span(f"#{task.number}", "quiet"), *title, by=" ")

    def outcome(arm: _ArmOnTask) -> Text:
        return joined(
            Span(f"{arm.symbol} {arm.result}", tone=_TONES.get(arm.kind, "")),
            None if arm.cost is None else Span(f"for {dollars(arm.cost)}", "quiet"),
            Span(f"({', '.join(arm.remarks)})", tone="warn") if arm.remarks else None,
            *(Span("diff", link=links[name]) if name in links else Span(name, "quiet") for name in arm.diff_names),
            *(Span("check", link=links[name]) for name in arm.check_names if name in links),
            by=" ",
        )

    if len(arms) > most_columns:
        ran = [(task, place, arm) for task in tasks for place, arm in enumerate(a for a in task.arms if a.attempts)]
        rows = [["" if place else name(task), arm.arm, outcome(arm)] for task, place, arm in ran]
        anchors = [f"task-{task.number}" + (f"-{place}" if place else "") for task, place, _ in ran]
        return Table(["Task", "Arm", "Result"], rows, anchors)

    rows = [[name(task), *map(outcome, task.arms)] for task in tasks]
    # The space keeps an arm whose name starts with `>` from being taken for a column of numbers.
    return Table(["Task", *(f" {arm}" for arm in arms)], rows, [f"task-{task.number}" for task in tasks])
