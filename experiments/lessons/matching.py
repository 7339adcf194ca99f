"""Names that have moved."""  # FORWARD
from effortgate.experiments.lesson_matching import Injection as Injection  # noqa  # FORWARD
from effortgate.experiments.lesson_matching import choose as choose  # noqa  # FORWARD
from effortgate.experiments.lesson_matching import keeping_earlier_coins as keeping_earlier_coins  # noqa  # FORWARD
from effortgate.experiments.lesson_matching import lesson_counters as lesson_counters  # noqa  # FORWARD
from effortgate.experiments.lesson_matching import matching as matching  # noqa  # FORWARD
