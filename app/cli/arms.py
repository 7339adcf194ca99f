"""Names that have moved."""  # FORWARD
from effortgate.cli.spend import arms as arms  # noqa  # FORWARD
