"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.wording import place_of as place  # noqa  # FORWARD
from effortgate.gates.verdict.advice import sections as sections  # FORWARD
