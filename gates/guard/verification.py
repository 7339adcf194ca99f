"""Names that have moved."""  # FORWARD
from effortgate.gates.guard import verify as verify  # noqa  # FORWARD
