"""Names that have moved."""  # FORWARD
from effortgate.api.experiments import StartedExperiment as StartedExperiment  # noqa  # FORWARD
