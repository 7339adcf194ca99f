"""Names that have moved."""  # FORWARD

from effortgate.gates.live.readout import read_out as read_out  # FORWARD
