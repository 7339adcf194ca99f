"""Names that have moved."""  # FORWARD

from effortgate.gates.saving import savings_of as savings_of  # FORWARD
