"""Names that have moved."""  # FORWARD

from effortgate.gates.live.observations import cell_of_assignment as cell_of_assignment  # FORWARD
from effortgate.gates.live.observations import gather as gather  # FORWARD
