"""Names that have moved."""  # FORWARD

from effortgate.reports.blocks import (
    visible as visible,  # FORWARD  # FORWARD  # FORWARD  # FORWARD  # FORWARD  # FORWARD
)
from effortgate.reports.blocks import visible as visible  # noqa  # FORWARD
