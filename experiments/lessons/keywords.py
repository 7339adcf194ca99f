"""Names that have moved."""  # FORWARD
from effortgate.experiments.lesson_matching import further_keywords as further_keywords  # noqa  # FORWARD
