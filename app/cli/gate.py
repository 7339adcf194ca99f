"""Names that have moved."""  # FORWARD
from effortgate.cli.experiments import show_gates as show_gates  # noqa  # FORWARD
