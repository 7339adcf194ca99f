"""Names that have moved."""  # FORWARD
from effortgate.experiments.definition import REPLAY_EXTEND as EXTEND  # noqa  # FORWARD
from effortgate.experiments.definition import Replay as Replay  # noqa  # FORWARD
from effortgate.experiments.definition import REPLAY_START as START  # noqa  # FORWARD
from effortgate.experiments.definition import REPLAY_VERDICT as VERDICT  # noqa  # FORWARD
from effortgate.experiments.definition import replay_from as replay_from  # noqa  # FORWARD
