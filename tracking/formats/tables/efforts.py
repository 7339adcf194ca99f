"""Names that have moved."""  # FORWARD
from effortgate.tracking.formats.tables.conversion import split_effort as split_effort  # noqa  # FORWARD
