"""Names that have moved."""  # FORWARD
from effortgate.tracking.importing.reading import Reading as Reading  # noqa  # FORWARD
from effortgate.tracking.importing.reading import read_sessions as read_without_storing  # noqa  # FORWARD
