"""Names that have moved."""  # FORWARD
from effortgate.gates.spend import worth_trying as worth_trying  # noqa  # FORWARD
