"""gptme."""

from effortgate.tracking.harnesses.harness import Harness

HARNESS = Harness("gptme", "gptme", __name__)
