"""`init`, `sync` and `hook`: making a home, and connecting it to MLflow and to an agent.

The ledger is imported only where it is opened, so that installing the hook stays quick.
"""

import os
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from effortgate.hooks.settings_file import hook_command, hook_file, hooked_harness
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.result import Result

if TYPE_CHECKING:
    from effortgate.mirroring.sync import SyncResult
    from effortgate.tracking.importing.batch import Progress


def init(home: HomeLike = None) -> Path:
    """Make a home with commented settings, and return the path of those. Settings that exist are kept.

    Args:
        home: The folder. By default `EFFORTGATE_HOME`, else the current folder.

    Example:
        print(effortgate.init("my-home").read_text())
    """
    from effortgate.workspace.opening import open_workspace

    target = Home(home or os.environ.get("EFFORTGATE_HOME") or Path.cwd())
    with open_workspace(target.folder) as workspace:
        workspace.home.refuse_demo()
        if not target.settings.exists():
            target.settings.write_bytes((Path(__file__).parent.parent / "template.toml").read_bytes())
    return target.settings


def sync(*, full: bool = False, progress: "Progress | None" = None, home: HomeLike = None) -> "SyncResult":
    """Pull, then publish the summaries, then push.

    Args:
        full: Read every run again, instead of only those that changed.
        progress: Called with a step's name, how many more sessions are done, and their total if it is known.
        home: The home to use.

    Example:
        effortgate.sync().pending
    """
    from effortgate.mirroring.sync import sync_in
    from effortgate.workspace.opening import open_workspace

    with open_workspace(home) as workspace:
        return sync_in(workspace, full, progress, wait=True)


class HookChange(Result):
    """What installing or removing the hook did."""

    settings: str
    """The path of the harness's settings file."""
    changed: bool
    command: str | None
    """What the hook runs, if it is installed."""
    next_step: str | None = None
    """What the user must still do before the harness runs it."""


def hook_install(
    *, harness: str | None = None, settings: str | PathLike[str] | None = None, home: HomeLike = None
) -> HookChange:
    """Have a harness log every finished session to this home. Everything else in its settings is kept.

    Args:
        harness: One that has hooks. By default Claude Code.
        settings: The file to change. By default the user's own for that harness.
        home: The home that sessions are logged to.

    Example:
        print(effortgate.hook_install(harness="codex").next_step)
    """
    chosen = hooked_harness(harness)
    command = hook_command(chosen, Home.find(home))
    file = hook_file(chosen, settings)
    changed = file.set_hook(command)
    return HookChange(settings=str(file.path), changed=changed, command=command, next_step=file.hook.after_install)


def hook_uninstall(*, harness: str | None = None, settings: str | PathLike[str] | None = None) -> HookChange:
    """Remove effortgate's hook, and nothing else.

    Args:
        harness: One that has hooks. By default Claude Code.
        settings: The file to change. By default the user's own for that harness.

    Example:
        effortgate.hook_uninstall(harness="codex")
    """
    file = hook_file(hooked_harness(harness), settings)
    return HookChange(settings=str(file.path), changed=file.set_hook(None), command=None)
