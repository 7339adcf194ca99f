"""Names that have moved."""  # FORWARD

from effortgate.gates.live.planning import Plan as Plan  # FORWARD
from effortgate.gates.live.planning import plan as plan  # FORWARD
from effortgate.gates.live.planning import size_if_pass_fail as size_if_pass_fail  # FORWARD
from effortgate.gates.live.planning import steady_daily_rate as steady_daily_rate  # FORWARD
