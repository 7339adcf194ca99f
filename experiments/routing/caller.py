"""Names that have moved."""  # FORWARD
from effortgate.experiments.routing.selection import Caller as Caller  # noqa  # FORWARD
