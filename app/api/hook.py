"""`hook install` and `hook uninstall`: effortgate's entry in Claude Code's `settings.json`."""

import json
import os
import re
import shlex
import sys
from os import PathLike
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.text_files import encoding_of, unreadable, write_atomically
from effortgate.tracking.harnesses.claude_code.folders import config_folders

EVENT = "SessionEnd"
TIMEOUT_SECONDS = 10
_OURS = re.compile(r"effortgate(?:\.exe)?['\"]?\s(?:.*\s)?hook claude-code(?:\s|$)")


class HookChange(Result):
    settings: str
    changed: bool
    command: str | None
    """What the hook runs, if it is installed."""


def hook_install(*, settings: str | PathLike[str] | None = None, home: HomeLike = None) -> HookChange:
    """Have Claude Code log every finished session to this home. Everything else in its settings is kept."""
    script = Path(sys.executable).with_name("effortgate")
    program = [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "effortgate"]
    return _edit(settings, shlex.join([*program, "hook", "claude-code", "--home", str(Home.find(home).folder)]))


def hook_uninstall(*, settings: str | PathLike[str] | None = None) -> HookChange:
    """Remove effortgate's hook, and nothing else."""
    return _edit(settings, None)


def forced_effort(variable: str) -> str | None:
    """A variable's value in the `env` of Claude Code's settings."""
    try:
        environment = _load(_usual_path())[0].get("env")
    except InputError:
        return None
    return str(environment[variable]) if isinstance(environment, dict) and environment.get(variable) else None


def _usual_path() -> Path:
    folders = config_folders(os.environ)
    return next((folder for folder in folders if folder.is_dir()), folders[0]) / "settings.json"


def _load(path: Path) -> tuple[dict[str, Any], str]:
    try:
        text = path.read_text(encoding=encoding_of(path)) if os.path.exists(path) else ""
        content = json.loads(text) if text.strip() else {}
    except OSError as error:
        raise unreadable(error, path) from None
    except (ValueError, RecursionError) as error:
        reason = f"is not valid JSON ({getattr(error, 'msg', error)}), so it was left as it is"
        raise InputError(reason, path, getattr(error, "lineno", None)) from None
    hooks = content.get("hooks", {}) if isinstance(content, dict) else None
    if not isinstance(hooks, dict) or not isinstance(hooks.get(EVENT, []), list):
        raise InputError(
            f"does not have the shape of Claude Code's settings at hooks.{EVENT}, so it was left as it is", path
        )
    return content, text


def _edit(named: str | PathLike[str] | None, command: str | None) -> HookChange:
    path = Path(named) if named else _usual_path()
    content, text = _load(path)
    before = json.dumps(content)
    groups, placed = [], False
    for group in content.get("hooks", {}).get(EVENT, []):
        if not isinstance(group, dict) or not isinstance(hooks := group.get("hooks"), list):
            groups.append(group)
            continue
        kept = []
        for hook in hooks:
            if not (isinstance(hook, dict) and _OURS.search(str(hook.get("command")))):
                kept.append(hook)
            elif command and not placed:
                kept.append(hook | {"command": command})
                placed = True
        if kept or not hooks:
            groups.append(group | {"hooks": kept})
    if command and not placed:
        groups.append({"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]})
    if groups:
        content.setdefault("hooks", {})[EVENT] = groups
    elif content.get("hooks", {}).get(EVENT):
        del content["hooks"][EVENT]
        if not content["hooks"]:
            del content["hooks"]

    changed = json.dumps(content) != before
    if changed:
        indent = re.search(r"\n([ \t]+)", text)
        path.parent.mkdir(parents=True, exist_ok=True)
        written = json.dumps(content, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
        write_atomically(path, written.encode(errors="backslashreplace"))
    return HookChange(settings=str(path), changed=changed, command=command)
