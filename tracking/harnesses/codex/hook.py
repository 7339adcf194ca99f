"""Codex's SessionEnd hook, in its `hooks.json`."""

import os
from pathlib import Path

from effortgate.tracking.harnesses.codex.folders import codex_home
from effortgate.tracking.harnesses.hooking import Hook


def settings_file() -> Path:
    return codex_home(os.environ) / "hooks.json"


HOOK = Hook(
    settings_file,
    after_install="Codex will ask once to trust it, at the next start of `codex`. Until then it skips the hook.",
)
