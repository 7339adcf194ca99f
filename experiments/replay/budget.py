"""Names that have moved."""  # FORWARD
from effortgate.experiments.replay.schedule import ROUNDING as ROUNDING  # noqa  # FORWARD
from effortgate.experiments.replay.schedule import ReplayCosts as Spending  # noqa  # FORWARD
from effortgate.experiments.replay.schedule import costs_of as spending_of  # noqa  # FORWARD
