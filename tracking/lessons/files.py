"""Names that have moved."""  # FORWARD
from effortgate.tracking.lessons import Lesson as Lesson  # noqa  # FORWARD
from effortgate.tracking.lessons import read_lessons as read_lessons  # noqa  # FORWARD
