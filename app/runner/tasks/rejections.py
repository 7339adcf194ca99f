"""Names that have moved."""  # FORWARD
from effortgate.runner.tasks.mining import REASONS as REASONS  # noqa  # FORWARD
