"""Names that have moved."""  # FORWARD
from effortgate.runner.replay.loop import append_new_tasks as append_new_tasks  # noqa  # FORWARD
