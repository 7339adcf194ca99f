"""Names that have moved."""  # FORWARD

from effortgate.experiments.routing.standings import CellAdvice as Advice  # noqa  # FORWARD
from effortgate.experiments.routing.standings import Followed as Followed  # FORWARD
from effortgate.experiments.routing.standings import follow as follow  # FORWARD
from effortgate.experiments.routing.standings import in_force as in_force  # FORWARD
