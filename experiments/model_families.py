"""Names that have moved."""  # FORWARD
from effortgate.experiments.drafting import refuse_families as refuse_families  # noqa  # FORWARD
