"""Names that have moved."""  # FORWARD

from effortgate.gates.means import means_of as means_of  # FORWARD
