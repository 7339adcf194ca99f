"""Names that have moved."""  # FORWARD

from effortgate.gates.arms import ArmSummary as ArmSummary  # FORWARD
from effortgate.gates.arms import DefaultEffort as DefaultEffort  # FORWARD
from effortgate.gates.arms import frontier as frontier  # FORWARD
from effortgate.gates.arms import summarise as summarise  # FORWARD
