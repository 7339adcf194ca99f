"""Names that have moved."""  # FORWARD
from effortgate.tracking.ledger.billing import summarise as summarise  # noqa  # FORWARD
