"""Names that have moved."""  # FORWARD
from effortgate.api.replay import replay_run as replay_run  # noqa  # FORWARD
