"""Names that have moved."""  # FORWARD
from effortgate.workspace.guard import Guard as Guard  # noqa  # FORWARD
from effortgate.workspace.guard import check_line as check_line  # noqa  # FORWARD
from effortgate.workspace.guard import finished_sessions as finished_sessions  # noqa  # FORWARD
from effortgate.workspace.guard import store_judgements as store_judgements  # noqa  # FORWARD
