"""Names that have moved."""  # FORWARD
from effortgate.gates.arms import ArmSummary as ArmSummary  # noqa  # FORWARD
from effortgate.gates.arms import DefaultEffort as DefaultEffort  # noqa  # FORWARD
from effortgate.gates.arms import frontier as frontier  # noqa  # FORWARD
from effortgate.gates.arms import summarise as summarise  # noqa  # FORWARD
