"""Names that have moved."""  # FORWARD

from effortgate.gates.live.first_given import readout_digest as readout_digest  # FORWARD
