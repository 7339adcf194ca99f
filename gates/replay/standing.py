"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.judge import Ruling as Standing  # noqa  # FORWARD
from effortgate.gates.replay.rulings import rulings_of as standings_of  # noqa  # FORWARD
