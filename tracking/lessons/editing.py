"""Names that have moved."""  # FORWARD
from effortgate.tracking.lessons import add_keywords as add_keywords  # noqa  # FORWARD
from effortgate.tracking.lessons import set_status as set_status  # noqa  # FORWARD
