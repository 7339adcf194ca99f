"""Names that have moved."""  # FORWARD
from effortgate.tracking.mirror.databases import installed_schemas as installed_schemas  # noqa  # FORWARD
