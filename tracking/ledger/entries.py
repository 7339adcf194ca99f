"""Names that have moved."""  # FORWARD
from effortgate.tracking.ledger.tables import UNDATED as UNDATED  # noqa  # FORWARD
