"""Names that have moved."""  # FORWARD
from effortgate.tracking.importing.inputs import reading_options as reading_options  # noqa  # FORWARD
