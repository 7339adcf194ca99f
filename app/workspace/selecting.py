"""Names that have moved."""  # FORWARD
from effortgate.api.routing import select_in as select_in  # noqa  # FORWARD
