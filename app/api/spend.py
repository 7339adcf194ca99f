"""`spend` and `arms`: where the money goes, and what each arm earns for it."""

import os
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from effortgate.experiments.assignment import ASSIGNMENT, is_replay_assignment
from effortgate.gates.arms import ArmSummary, summarise
from effortgate.gates.spend import KEYS, TAG_KEY, Spend, add_up, expenses_of, worth_trying
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.times import parse_local_time
from effortgate.tracking.sessions.arms import Arm
from effortgate.workspace.experiments import all_experiments
from effortgate.workspace.opening import Workspace, open_workspace

_DAY = timedelta(days=1)


def spend(
    *,
    by: str | Iterable[str] = (),
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    home: HomeLike = None,
) -> Spend:
    """Add up what the sessions cost, and name the test most worth running. It needs no reward.

    Args:
        by: What to group by: `model`, `effort`, `project`, `branch`, `category`, `harness`, `day`, `week`, `month` or
            `tag:NAME`, or several. By default, model and effort. Money counts on the day that it was spent, in local
            time.
        since: Only what was spent at or after this time. Without a zone, it is local time.
        until: Only what was spent before this time.
        home: The home to use.

    Example:
        for group in effortgate.spend(by="project", since="2026-12-01").groups:
            print(group.project, group.cost_usd)
    """
    named = [name for item in ([by] if isinstance(by, str) else by) for name in str(item).split(",")]
    checked = (name if name.startswith(TAG_KEY) else values.choice(name, "--by", KEYS) for name in named)
    keys = list(dict.fromkeys(checked)) or ["model", "effort"]
    start = parse_local_time(since, "--since") if since else None
    end = parse_local_time(until, "--until") if until else None
    if start and end and start > end:
        raise InputError("--since is after --until, so no session can lie between them")
    with open_workspace(home) as workspace:
        # A session that has only a date is stored at its start in UTC, which is up to a day from its start here.
        nearby = workspace.ledger.with_timelines(start and start - _DAY, end and end + _DAY)
        expenses = expenses_of(nearby, start, end)
        named_home = os.fspath(home) if home else None
        to_try = worth_trying(expenses, all_experiments(workspace), named_home, workspace.settings.default_effort_of)
    return add_up(expenses, keys, to_try)


def arms(*, category: str | None = None, by_category: bool = False, home: HomeLike = None) -> list[ArmSummary]:
    """Each arm's mean reward and cost: for a model at each effort, and for the model with its efforts pooled.

    Args:
        category: Use only this category's sessions.
        by_category: Give the arms of each category in turn.
        home: The home's folder, if not the usual one.

    Example:
        {arm.arm: arm.mean_reward for arm in effortgate.arms(category="triage")}
    """
    category = values.text(category, "category") if category else None
    with open_workspace(home) as workspace:
        sessions = workspace.ledger.briefs()
        selected = _selections(workspace)
        categories = {category}
        if by_category and category is None:
            categories = {session.category for session in sessions}
            categories.update(name for name, _ in selected)
        return summarise(sessions, workspace.settings, categories, selected)


def _selections(workspace: Workspace) -> Counter[tuple[str, Arm]]:
    """How many assignments went to each category and arm."""
    counts: Counter[tuple[str, Arm]] = Counter()
    for event in workspace.ledger.events.each(ASSIGNMENT):
        if is_replay_assignment(event.id):  # no arm learns from it
            continue
        arm = Arm(event.body["harness"], event.body["model"], event.body.get("effort"))
        counts[event.body["category"], workspace.settings.canonical(arm)] += 1
    return counts
