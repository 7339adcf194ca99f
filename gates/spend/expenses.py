"""Names that have moved."""  # FORWARD
from effortgate.gates.spend import Expense as Expense  # noqa  # FORWARD
from effortgate.gates.spend import decode_expense as decode_expense  # noqa  # FORWARD
