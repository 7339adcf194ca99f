"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.results import ComparedCell as ComparedCell  # FORWARD
from effortgate.gates.verdict.results import Findings as Findings  # FORWARD
