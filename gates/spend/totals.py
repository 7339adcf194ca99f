"""Names that have moved."""  # FORWARD
from effortgate.gates.spend import add_up as add_up  # noqa  # FORWARD
