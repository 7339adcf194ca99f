"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.results import CellResult as CellResult  # noqa  # FORWARD
from effortgate.gates.verdict.results import FirstGiven as FirstGiven  # FORWARD
from effortgate.gates.verdict.results import LookResult as LookResult  # FORWARD
from effortgate.gates.verdict.results import Readout as Readout  # FORWARD
from effortgate.gates.verdict.results import TOO_FEW_COSTS as TOO_FEW_COSTS  # FORWARD
