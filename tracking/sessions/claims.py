"""Names that have moved."""  # FORWARD
from effortgate.tracking.sessions.record import Assigned as Assigned  # noqa  # FORWARD
from effortgate.tracking.sessions.record import Guarded as Guarded  # noqa  # FORWARD
