"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.counting import DEFAULT_MARGIN as DEFAULT_MARGIN  # noqa  # FORWARD
from effortgate.gates.finished.question import Names as Names  # FORWARD
from effortgate.gates.verdict.counting import Question as Question  # FORWARD
