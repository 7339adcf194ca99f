"""Names that have moved."""  # FORWARD

from effortgate.gates.live.window import WINDOW_RULES as WINDOW_RULES  # FORWARD
from effortgate.gates.live.window import window_of as replay  # noqa  # FORWARD
