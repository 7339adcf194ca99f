"""Names that have moved."""  # FORWARD
from effortgate.mirroring.serving import Links as Links  # noqa  # FORWARD
