"""Names that have moved."""  # FORWARD
from effortgate.tracking.mirror.databases import own_database_damage as own_database_damage  # noqa  # FORWARD
