"""Names that have moved."""  # FORWARD
from effortgate.tracking.ledger.repair import find_damage as find_damage  # noqa  # FORWARD
