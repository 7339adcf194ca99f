"""effortgate's entry in a harness's own settings file. Everything else in the file is kept."""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.settings_text import UNTOUCHED, SettingsText
from effortgate.tracking.basics.text_files import unreadable, write_atomically
from effortgate.tracking.harnesses.harness import Harness, Hook
from effortgate.tracking.harnesses.registry import canonical_harness, hooked_harnesses

_SCRIPT_MARK = "// Written by `effortgate hook install`"
_SCRIPT_START = f"""{_SCRIPT_MARK}, and removed by `effortgate hook uninstall`.
import {{ spawnSync }} from "node:child_process";

function report(input) {{
  spawnSync(%s, %s, {{ input: JSON.stringify(input), stdio: ["pipe", "ignore", "ignore"], timeout: %d }});
}}

"""


class SettingsFile:
    """A harness's settings as they are on disk. Raises InputError for a file that could not be rewritten faithfully."""

    def __init__(self, harness: Harness, path: str | os.PathLike[str] | None = None) -> None:
        assert harness.hook is not None
        self.hook: Hook = harness.hook
        self._ours = re.compile(rf"effortgate(?:\.exe)?['\"]?\s(?:.*\s)?hook {re.escape(harness.name)}(?:\s|$)")
        self.path = Path(path) if path else self.hook.settings_file()
        settings = SettingsText(self.path)
        self._text, self.content = settings.text, settings.content
        hooks = self.content.get("hooks", {}) if isinstance(self.content, dict) else None
        if not isinstance(hooks, dict) or not isinstance(hooks.get(self.hook.event, []), list):
            shape = f"the shape of {harness.title}'s settings at hooks.{self.hook.event}"
            raise InputError(f"does not have {shape}, {UNTOUCHED}", self.path)

    @property
    def has_hook(self) -> bool:
        return any(self._is_ours(entry) for group in self._groups for entry in _entries_of(group))

    def set_hook(self, command: str | None) -> bool:
        """Make this command effortgate's one entry, or with None remove it. Returns whether the file changed."""
        groups = self._groups_with(command)
        if groups == self._groups:
            return False
        hooks = self.content.setdefault("hooks", {})
        hooks[self.hook.event] = groups
        if not groups:
            del hooks[self.hook.event]
        if not hooks:
            del self.content["hooks"]
        self._write()
        return True

    @property
    def _groups(self) -> list[Any]:
        return list(self.content.get("hooks", {}).get(self.hook.event, []))

    def _is_ours(self, entry: object) -> bool:
        return isinstance(entry, dict) and self._ours.search(str(entry.get("command"))) is not None

    def _groups_with(self, command: str | None) -> list[Any]:
        """Our first entry gets the command where it is. Any other of ours goes, as does a group left empty."""
        groups = []
        unplaced = command
        for group in self._groups:
            kept = []
            for entry in _entries_of(group):
                if not self._is_ours(entry):
                    kept.append(entry)
                elif unplaced:
                    kept.append(entry | {"command": unplaced})
                    unplaced = None
            if not _entries_of(group):
                groups.append(group)
            elif kept:
                groups.append(group | {"hooks": kept})
        if unplaced:
            groups.append({"hooks": [{"type": "command", "command": unplaced, "timeout": self.hook.timeout_seconds}]})
        return groups

    def _write(self) -> None:
        first_indent = re.search(r"\n([ \t]+)", self._text)
        text = json.dumps(self.content, indent=first_indent[1] if first_indent else 2, ensure_ascii=False) + "\n"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, text.encode(errors="backslashreplace"))  # half a surrogate pair stays an escape


class ScriptFile:
    """A module of our own, in the folder from which a harness loads them."""

    def __init__(self, harness: Harness, path: str | os.PathLike[str] | None = None) -> None:
        assert harness.hook is not None
        self.hook: Hook = harness.hook
        self.path = Path(path) if path else self.hook.settings_file()
        try:
            self._text = self.path.read_text(encoding="utf-8", errors="replace")
        except FileNotFoundError:
            self._text = ""
        except OSError as error:
            raise unreadable(error, self.path) from None
        if self._text and not self.has_hook:
            raise InputError(f"was not written by `effortgate hook install`, {UNTOUCHED}", self.path)

    @property
    def has_hook(self) -> bool:
        return self._text.startswith(_SCRIPT_MARK)

    def set_hook(self, command: str | None) -> bool:
        """Write the module, or with None remove it. Returns whether the file changed."""
        if command is None:
            self.path.unlink(missing_ok=True)
            return self.has_hook
        program, *arguments = shlex.split(command)
        text = _SCRIPT_START % (json.dumps(program), json.dumps(arguments), self.hook.timeout_seconds * 1000)
        text += self.hook.script or ""
        if text != self._text:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, text.encode())
        return text != self._text


def hook_file(harness: Harness, path: str | os.PathLike[str] | None = None) -> SettingsFile | ScriptFile:
    """Where a harness's hook is installed: by default, for this user."""
    return ScriptFile(harness, path) if harness.hook and harness.hook.script else SettingsFile(harness, path)


def hooked_harness(name: str | None) -> Harness:
    """The harness of this name, which must have a hook. By default the first that has one."""
    harnesses = hooked_harnesses()
    for harness in harnesses:
        if name is None or harness.name == canonical_harness(name):
            return harness
    raise InputError(f"{quoted(name)} has no hook; {', '.join(harness.name for harness in harnesses)} have")


def hook_command(harness: Harness, home: Home) -> str:
    """With full paths, because the harness may run it with another PATH and in any folder."""
    script = Path(sys.executable).with_name("effortgate")
    program = [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "effortgate"]
    return shlex.join([*program, "hook", harness.name, "--home", str(home.folder)])


def is_installed(harness: Harness) -> bool:
    return harness.hook is not None and hook_file(harness).has_hook


def forced_effort(harness: Harness) -> str | None:
    """The value of the variable that overrides a harness's effort: in this environment, or in its settings' `env`."""
    variable = harness.effort_variable
    if variable is None:
        return None
    if forced := os.environ.get(variable):
        return forced
    try:
        environment = SettingsFile(harness).content.get("env") if harness.hook else None
    except InputError:
        return None
    return str(environment[variable]) if isinstance(environment, dict) and environment.get(variable) else None


def _entries_of(group: object) -> list[Any]:
    entries = group.get("hooks") if isinstance(group, dict) else None
    return entries if isinstance(entries, list) else []
