"""Names that have moved."""  # FORWARD
from effortgate.experiments.replay.history import Attempt as Attempt  # noqa  # FORWARD
