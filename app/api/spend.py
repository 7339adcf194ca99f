"""`spend`: where the money goes."""

import os
from collections.abc import Iterable
from datetime import datetime

from effortgate.gates.spend.expenses import KEYS
from effortgate.gates.spend.results import Spend
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.times import parse_time
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.spending import expenses_in, spend_of


def spend(
    *,
    by: str | Iterable[str] = (),
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    home: HomeLike = None,
) -> Spend:
    """Add up what the sessions cost, and name the experiment most worth running. It needs no reward.

    Args:
        by: What to group by: `model`, `effort`, `project`, `category`, `harness`, `day`, `week` or `month`, or
            several. By default, model and effort.
        since: Only sessions that ended at or after this time.
        until: Only those that ended by this time.
        home: The home to use.

    Example:
        for group in effortgate.spend(by="project", since="2026-12-01").groups:
            print(group.project, group.cost_usd)
    """
    named = [name for item in ([by] if isinstance(by, str) else by) for name in str(item).split(",")]
    keys = list(dict.fromkeys(values.choice(name, "--by", KEYS) for name in named)) or ["model", "effort"]
    start = parse_time(since, "--since") if since else None
    end = parse_time(until, "--until") if until else None
    if start and end and start > end:
        raise InputError("--since is after --until, so no session can lie between them")
    with open_workspace(home) as workspace:
        return spend_of(workspace, expenses_in(workspace, start, end), keys, os.fspath(home) if home else None)
