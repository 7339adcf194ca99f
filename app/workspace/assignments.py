"""Names that have moved."""  # FORWARD
from effortgate.workspace.experiments import find_assignment as find_assignment  # noqa  # FORWARD
