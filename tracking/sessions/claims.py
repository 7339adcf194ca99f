"""Names that have moved."""  # FORWARD
from effortgate.tracking.sessions.record import Assigned as Assigned  # noqa  # FORWARD
from effortgate.tracking.sessions.record import Claims as Claims  # noqa  # FORWARD
from effortgate.tracking.sessions.record import Filled as Filled  # noqa  # FORWARD
from effortgate.tracking.sessions.record import Grading as Grading  # noqa  # FORWARD
from effortgate.tracking.sessions.record import GradingResult as GradingResult  # noqa  # FORWARD
from effortgate.tracking.sessions.record import Guarded as Guarded  # noqa  # FORWARD
from effortgate.tracking.sessions.record import Stated as Stated  # noqa  # FORWARD
