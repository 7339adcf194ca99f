"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.counting import lines_by_arm as lines_by_arm  # FORWARD
