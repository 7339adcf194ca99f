"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.wording import MAX_FINDINGS as MAX_FINDINGS  # FORWARD
from effortgate.gates.verdict.wording import break_even_in_words as break_even_in_words  # FORWARD
from effortgate.gates.verdict.wording import place_in as place  # noqa  # FORWARD
