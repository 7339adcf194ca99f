"""Names that have moved."""  # FORWARD
from effortgate.gates.guard import judgement_digest as seal  # noqa  # FORWARD
