"""Where Claude Code keeps its settings and transcripts."""

from collections.abc import Mapping
from pathlib import Path


def config_folders(environment: Mapping[str, str]) -> list[Path]:
    if configured := environment.get("CLAUDE_CONFIG_DIR"):
        return [Path(configured).expanduser()]
    user = Path(environment.get("HOME") or Path.home())
    return [user / ".claude", user / ".config" / "claude"]
