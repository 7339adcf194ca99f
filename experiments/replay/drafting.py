"""From the options that a user typed to a new replay, or to the replay that they go on with."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from effortgate.experiments.assignment import launch_of
from effortgate.experiments.definition import Experiment
from effortgate.experiments.drafting import Draft, define
from effortgate.experiments.replay.definition import Replay, shuffled
from effortgate.experiments.replay.marks import CHECKOUT_TAG, REPLAY_TAG, TASK_TAG
from effortgate.experiments.replay.tasks import Task, difference
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import harness_named, launcher_of

DEFAULT_CATEGORY = "replay"
DEFAULT_TIMEOUT = 1800.0
DEFAULT_COST_LIMIT = 5.0
MAX_REPEATS = 100
_OPTION_OF = {
    "vary": "--vary",
    "harness": "--harness",
    "models": "--model",
    "effort": "--effort",
    "control": "--control",
    "treatments": "--treatment",
    "categories": "--category",
    "margin": "--margin",
    "repeats": "--repeats",
    "seed": "--seed",
    "timeout": "--timeout",
    "cost_limit": "--cost-limit",
}
"""What is fixed at the start, and the option that sets each."""


@dataclass(frozen=True)
class ReplayDraft:
    """A replay's options, unchecked. None means the default, or what a replay that has started has."""

    experiment: Draft
    task_file: str
    tasks: Sequence[Task]
    repeats: int = 1
    seed: int | None = None
    timeout: float | None = None
    cost_limit: float | None = None
    has_own_command: bool = False


def define_replay(draft: ReplayDraft, aliases: Mapping[str, str], now: datetime) -> Replay:
    """The replay that a draft describes. It raises `InputError` if the draft is unsound."""
    experiment = define(draft.experiment, aliases, now)
    if experiment.tag in (TASK_TAG, REPLAY_TAG, CHECKOUT_TAG):
        raise InputError(f"a replay sets the tag {quoted(experiment.tag)} itself, so it cannot vary it")
    seed = int(experiment.id[:8], 16) if draft.seed is None else values.count(draft.seed, "--seed")
    digests = {task.id: task.fingerprint for task in draft.tasks}
    return Replay(
        **dict(experiment),
        task_file=draft.task_file,
        tasks=shuffled(digests, seed),
        task_digests=digests,
        repeats=values.count(values.number(draft.repeats, "--repeats", 1, MAX_REPEATS), "--repeats"),
        seed=seed,
        timeout=DEFAULT_TIMEOUT if draft.timeout is None else values.number(draft.timeout, "--timeout", 0.001, 1e7),
        cost_limit=_cost_limit(draft, experiment),
    )


def harness_of(experiment: Experiment, arm: str) -> str:
    return launch_of(experiment, experiment.cells[0], arm).arm.harness


def _cost_limit(draft: ReplayDraft, experiment: Experiment) -> float | None:
    """A limit that held for only some arms would treat them differently."""
    launchers = [launcher_of(harness_named(harness_of(experiment, arm))) for arm in experiment.arms]
    if not draft.has_own_command and all(launcher.has_cost_limit for launcher in launchers):
        if draft.cost_limit is None:
            return DEFAULT_COST_LIMIT
        return values.number(draft.cost_limit, "--cost-limit", 0.0001, 1e6)
    if draft.cost_limit is not None:
        why = "your own command must set its own" if draft.has_own_command else "not every arm's client has one"
        raise InputError(f"--cost-limit cannot be kept, as {why}; --timeout limits every attempt")
    return None


def check_same(stored: Replay, typed: Replay, draft: ReplayDraft) -> None:
    """Refuse to go on with other options or other tasks than the replay has."""
    left_to_stored = {name for name in ("seed", "timeout", "cost_limit") if getattr(draft, name) is None}
    for name, option in _OPTION_OF.items():
        fixed = getattr(stored, name)
        if name not in left_to_stored and getattr(typed, name) != fixed:
            value = ", ".join(fixed) if isinstance(fixed, list) else fixed
            was = f"without {option}" if value in (None, "") else f"with {option} {value}"
            raise InputError(f"{quoted(stored.name)} was started {was}, which cannot change; use a new name")
    if added := new_tasks(stored, draft.tasks, draft.task_file):
        command = shlex.join(["effortgate", "experiment", "extend", stored.name, "--tasks", draft.task_file])
        raise InputError(
            f"has changed: it has {plural(len(added), 'new task')}. `{command}` appends them", draft.task_file
        )


def new_tasks(stored: Replay, tasks: Sequence[Task], task_file: str) -> dict[str, str]:
    """The fingerprints of the tasks that a replay does not have yet. Any other change is refused."""
    added, changed, removed = difference(stored.task_digests, tasks)
    moved = ". If it starts from a branch that has moved, give it that `id`, and the earlier commit as its `start`"
    for ids, what, remark in ((changed, "changed", moved), (removed, "removed", "")):
        if ids:
            more = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
            raise InputError(
                f"has changed since {quoted(stored.name)} started ({what}: task {quoted(ids[0])}{more}); "
                f"put it back as it was, or use a new name{remark}",
                task_file,
            )
    return {task.id: task.fingerprint for task in tasks if task.id in added}
