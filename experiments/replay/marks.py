"""Names that have moved."""  # FORWARD
from effortgate.experiments.assignment import REPLAY_ID_PREFIX as ID_PREFIX  # noqa  # FORWARD
from effortgate.experiments.assignment import REPLAY_TAG as REPLAY_TAG  # noqa  # FORWARD
from effortgate.experiments.assignment import is_replayed as is_replayed  # noqa  # FORWARD
