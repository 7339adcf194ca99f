"""Claude Code's SessionEnd hook, in its `settings.json`."""

import os
from pathlib import Path

from effortgate.tracking.harnesses.claude_code.folders import config_folders
from effortgate.tracking.harnesses.hooking import Hook


def settings_file() -> Path:
    folders = config_folders(os.environ)
    in_use = next((folder for folder in folders if folder.is_dir()), folders[0])
    return in_use / "settings.json"


HOOK = Hook(settings_file, idle_reasons=("prompt_input_exit", "clear", "logout", "resume"))
