"""Folders that last as long as one use of them. What a killed process left is removed by the next."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

_PREFIX = "task-"


def work_root() -> Path:
    """Where all work folders lie.

    Not in the temporary folder, all of which Codex's sandbox may write, clean copies included. Not in the home, which
    is often inside the checkout, whose instructions, configuration and packages tools would find by looking upwards.
    """
    chosen = os.environ.get("EFFORTGATE_WORK_DIR")
    parent = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("effortgate", appauthor=False)
    return parent.resolve() / "work-folders"


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    """A new, private folder. Its lock tells `remove_abandoned` that it is in use."""
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=root))
        in_use = FileLock(_lock_of(folder), thread_local=False)
        in_use.acquire()
    try:
        yield folder
    finally:
        _remove(folder)
        in_use.release()
        _lock_of(folder).unlink(missing_ok=True)


def remove_abandoned(root: Path) -> None:
    """Remove the folders of processes that have died."""
    if not root.is_dir():
        return
    with FileLock(root / "lock"):
        for folder in {path.with_suffix("") for path in root.glob(f"{_PREFIX}*")}:
            with suppress(Timeout), FileLock(_lock_of(folder), timeout=0):
                _remove(folder)
                _lock_of(folder).unlink(missing_ok=True)


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _remove(folder: Path) -> None:
    """It is renamed first, so that a kill leaves nothing half removed where an agent's work would be looked for."""
    with suppress(OSError):
        folder = folder.rename(folder.with_name(f"{folder.name}-removed"))
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    # Tests and package managers leave read-only folders behind.
    with suppress(OSError):
        folder.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
