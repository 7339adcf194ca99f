"""Names that have moved."""  # FORWARD

from effortgate.gates.finished.findings import compare_sessions as compare_sessions  # FORWARD
