"""Names that have moved."""  # FORWARD
from effortgate.tracking.sessions.derive import ATTRIBUTION_PERCENT as ATTRIBUTION_PERCENT  # noqa  # FORWARD
