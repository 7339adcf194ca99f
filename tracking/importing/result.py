"""Names that have moved."""  # FORWARD
from effortgate.tracking.importing.batch import ImportResult as ImportResult  # noqa  # FORWARD
