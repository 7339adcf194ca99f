"""Names that have moved."""  # FORWARD
from effortgate.gates.guard import history_of as history_of  # noqa  # FORWARD
