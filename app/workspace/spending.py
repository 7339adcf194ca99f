"""What a home's sessions cost."""

from collections.abc import Sequence
from datetime import datetime

from effortgate.gates.spend.expenses import Expense, decode_expense
from effortgate.gates.spend.results import Spend
from effortgate.gates.spend.totals import add_up
from effortgate.gates.spend.worth_trying import worth_trying
from effortgate.workspace.experiments import load_experiments
from effortgate.workspace.opening import Workspace


def expenses_in(workspace: Workspace, since: datetime | None = None, until: datetime | None = None) -> list[Expense]:
    return workspace.ledger.decoded(decode_expense, since, until)


def spend_of(workspace: Workspace, expenses: list[Expense], keys: Sequence[str], home: str | None = None) -> Spend:
    """`home` goes into the suggested command, where the user had to name it."""
    suggestion = worth_trying(expenses, load_experiments(workspace), home, workspace.settings.default_effort_of)
    return add_up(expenses, keys, suggestion)
