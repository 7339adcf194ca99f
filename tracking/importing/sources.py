"""Names that have moved."""  # FORWARD
from effortgate.tracking.importing.inputs import Input as Input  # noqa  # FORWARD
from effortgate.tracking.importing.inputs import Inputs as Inputs  # noqa  # FORWARD
from effortgate.tracking.importing.inputs import as_inputs as as_inputs  # noqa  # FORWARD
