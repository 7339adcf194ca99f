"""Names that have moved."""  # FORWARD
from effortgate.tracking.ledger.intake import abbreviated as abbreviated  # noqa  # FORWARD
from effortgate.tracking.ledger.intake import find_session as find_session  # noqa  # FORWARD
from effortgate.tracking.ledger.intake import in_full as in_full  # noqa  # FORWARD
