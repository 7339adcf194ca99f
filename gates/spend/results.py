"""Names that have moved."""  # FORWARD
from effortgate.gates.spend import Spend as Spend  # noqa  # FORWARD
from effortgate.gates.spend import SpendGroup as SpendGroup  # noqa  # FORWARD
from effortgate.gates.spend import WorthTrying as WorthTrying  # noqa  # FORWARD
