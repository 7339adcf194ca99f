"""Names that have moved."""  # FORWARD
from effortgate.tracking.importing.inputs import JOURNAL_SUFFIXES as JOURNAL_SUFFIXES  # noqa  # FORWARD
from effortgate.tracking.importing.inputs import find_files as find_files  # noqa  # FORWARD
