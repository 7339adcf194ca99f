"""Names that have moved."""  # FORWARD

from effortgate.gates.verdict.results import ClientSetting as ClientSetting  # FORWARD
