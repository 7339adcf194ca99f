"""What a home's sessions cost."""

from datetime import datetime

from effortgate.gates.spend import Expense, decode_expense
from effortgate.workspace.opening import Workspace


def expenses_in(workspace: Workspace, since: datetime | None = None, until: datetime | None = None) -> list[Expense]:
    # TEMP
    return workspace.ledger.decoded(decode_expense, since, until)
