"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.results import AttemptResult as AttemptResult  # FORWARD
from effortgate.gates.verdict.results import ReplayReadout as ReplayReadout  # FORWARD
