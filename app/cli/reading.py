"""Names that have moved."""  # FORWARD
from effortgate.cli.options import table_options as table_options  # noqa  # FORWARD
