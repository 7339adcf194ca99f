"""Names that have moved."""  # FORWARD

from effortgate.reports.result import (
    Comparison as Comparison,  # FORWARD  # FORWARD  # FORWARD  # FORWARD  # FORWARD  # FORWARD
)
from effortgate.reports.result import Comparison as Comparison  # noqa  # FORWARD
