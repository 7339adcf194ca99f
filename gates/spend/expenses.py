"""Names that have moved."""  # FORWARD
from effortgate.gates.spend import Expense as Expense  # noqa  # FORWARD
