"""Names that have moved."""  # FORWARD
from effortgate.tracking.mirror.views import OVERVIEW_PATH as OVERVIEW_PATH  # noqa  # FORWARD
from effortgate.tracking.mirror.views import Pages as Pages  # noqa  # FORWARD
