"""Names that have moved."""  # FORWARD
from effortgate.tracking.harnesses.commands import ReadyCommand as Launch  # noqa  # FORWARD
from effortgate.tracking.harnesses.harness import Harness as Launcher  # noqa  # FORWARD
from effortgate.tracking.harnesses.commands import Order as Order  # noqa  # FORWARD
from effortgate.tracking.harnesses.commands import has_placeholder as has_placeholder  # noqa  # FORWARD
from effortgate.tracking.harnesses.commands import resuming_error as resuming_error  # noqa  # FORWARD
