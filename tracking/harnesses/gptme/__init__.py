"""gptme."""

from effortgate.tracking.harnesses.harness import Harness

HARNESS = Harness("gptme", "gptme", __name__, program="gptme", folder_variables=("GPTME_LOGS_HOME",))
