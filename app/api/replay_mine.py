"""Names that have moved."""  # FORWARD
from effortgate.api.replay import MineResult as MineResult  # noqa  # FORWARD
from effortgate.api.replay import replay_mine as replay_mine  # noqa  # FORWARD
