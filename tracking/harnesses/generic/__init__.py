"""Any other program. It has no transcripts or hook of its own, and is launched through placeholders."""

from effortgate.tracking.harnesses.harness import Harness

HARNESS = Harness("generic", "the agent", __name__)
