"""Where Codex keeps its settings and rollouts."""

from collections.abc import Mapping
from pathlib import Path


def codex_home(environment: Mapping[str, str]) -> Path:
    if configured := environment.get("CODEX_HOME"):
        return Path(configured).expanduser()
    return Path(environment.get("HOME") or Path.home(), ".codex")
