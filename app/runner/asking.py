"""Names that have moved."""  # FORWARD
from effortgate.runner.rating import ask_for_rating as ask_for_rating  # noqa  # FORWARD
