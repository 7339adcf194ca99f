"""Names that have moved."""  # FORWARD
from effortgate.gates.guard import Judgement as Judgement  # noqa  # FORWARD
from effortgate.gates.guard import judge as judge  # noqa  # FORWARD
