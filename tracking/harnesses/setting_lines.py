"""Names that have moved."""  # FORWARD
from effortgate.tracking.harnesses.harness import SettingLine as SettingLine  # noqa  # FORWARD
