"""Claude Code."""

from effortgate.tracking.harnesses.harness import Harness

HARNESS = Harness(
    "claude-code",
    "Claude Code",
    __name__,
    program="claude",
    spellings=("claude",),
    effort_variable="CLAUDE_CODE_EFFORT_LEVEL",
    folder_variables=("CLAUDE_CONFIG_DIR", "HOME"),
)
