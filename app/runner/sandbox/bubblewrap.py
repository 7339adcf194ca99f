"""Confining a command on Linux, with bubblewrap.

The whole file system is read-only, and on top of that lie:

- the work folder, at the checkout's path
- *layers*, which take the writes to the user's folder, the temporary ones, toolchains and dependencies
- empty folders and files, over whatever is hidden
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from effortgate.runner.sandbox.clients import Logins, needed_credentials, private_folders
from effortgate.runner.sandbox.places import secrets, user_folder
from effortgate.runner.sandbox.room import Room
from effortgate.tracking.basics.digests import digest

PROGRAM = "bwrap"
NESTED = f"{PROGRAM} --unshare-user --unshare-pid --unshare-net --ro-bind / / --dev /dev true"
"""What a client does to start a sandbox of its own."""
_IN_PLACE_OF_ROOT = 1000
"""Root without its privileges may not make a user namespace, which a client's own sandbox needs."""
_BUILD_CACHES = (".npm", ".cache/go-build", ".cache/uv", ".cache/pip", ".cache/yarn", ".cache/node", ".cache/ccache")
_MOST_ENTRIES = 300


class Mount(NamedTuple):
    kind: Literal["shared", "read-only", "layer", "hidden"]
    path: Path
    """Inside."""
    source: Path


class Bubblewrap(Room):
    @property
    def seen(self) -> Path:
        return self.checkout.root

    def wrapped(self, command: Sequence[str], allowed: Sequence[Path]) -> list[str]:
        # A mount covers those before it, so an outer folder goes first, and of two at one path the later counts.
        mounts = {mount.path: mount for mount in self._all_mounts(allowed)}
        self._mounts = sorted(mounts.values(), key=lambda mount: len(mount.path.parts))
        with suppress(FileNotFoundError):
            self._start_mark.rmdir()
        arguments = [*_start(), *(word for mount in self._mounts for word in self._arguments(mount))]
        arguments += ["--tmpfs", self._start_mark, "--chdir", self.seen]
        # `env` gives the shell's statuses for a program that cannot be started, where bubblewrap gives 1.
        return [*map(str, arguments), "--", "/usr/bin/env", "--", *command]

    def has_started(self) -> bool:
        return self._start_mark.exists()

    @property
    def _start_mark(self) -> Path:
        """Bubblewrap makes it as its last step, and as a mount point it cannot be removed from inside."""
        return self.exchange / ".started"

    def outside(self, path: Path) -> Path:
        path = Path(os.path.realpath(path.parent), path.name)
        mount = next((mount for mount in reversed(self._mounts) if path.is_relative_to(mount.path)), None)
        if mount is None or mount.kind == "hidden":
            return path
        inner = path.relative_to(mount.path)
        written = self._layer_of(mount) / "writes" / inner
        return written if mount.kind == "layer" and written.exists() else mount.source / inner

    def share_logins(self) -> None:
        if self.logged_in:
            self._logins.keep_in_step()

    @cached_property
    def _logins(self) -> Logins:
        return Logins(self.scratch, self.logged_in, self.environment)

    def _all_mounts(self, allowed: Sequence[Path]) -> Iterator[Mount]:
        yield from self._surroundings
        secret = list(secrets(self.environment))
        hidden = {*self.hidden, *self.checkout.copies, *secret}
        hidden -= {*needed_credentials(self.logged_in, self.environment)}
        for path in sorted(_existing(hidden)):
            if not path.is_relative_to(self.seen):
                yield Mount("hidden", path, path)
        yield from self._programs_among(secret)
        yield Mount("shared", self.seen, self.folder)
        yield Mount("shared", self.exchange, self.exchange)
        yield from self._dependencies()
        yield from (Mount("shared", path, path) for path in allowed)

    @cached_property
    def _surroundings(self) -> list[Mount]:
        """The folders that a command expects to write to."""
        user = user_folder(self.environment)
        named = (self.environment.get(name) for name in ("TMPDIR", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"))
        usual = _existing([user, user / ".cache", Path("/tmp"), Path("/var/tmp"), *(Path(one) for one in named if one)])
        layered: list[Path] = []
        mounts: list[Mount] = []
        for folder in sorted({*usual, *self._toolchains()}):
            if any(folder.is_relative_to(outer) for outer in (*layered, self.seen)):
                continue
            if self._can_layer(folder):
                layered.append(folder)
                mounts.append(Mount("layer", folder, folder))
            elif folder in usual:
                mounts += self._writable_top(folder, _existing(user / name for name in _BUILD_CACHES))
        for folder, private, kept in private_folders(self.scratch, self.environment, layered):
            mounts.append(Mount("shared", folder, private))
            mounts += [self._unchanging(path, path.resolve()) for path in kept]
        if os.geteuid() == 0:
            mounts.append(Mount("read-only", Path("/etc/passwd").resolve(), self._passwd()))
        return mounts

    def _toolchains(self) -> set[Path]:
        """Where `pip install` and the like would write, if the user may."""
        programs = self.environment.get("PATH", "").split(os.pathsep)
        programs += re.findall(r"(?<![\w.])/[\w./-]+/bin\b", self.commands)
        prefixes = [Path(folder).parent for folder in programs if folder.startswith("/")]
        names = ("VIRTUAL_ENV", "CONDA_PREFIX", "CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOCACHE", "UV_CACHE_DIR")
        prefixes += [Path(self.environment[name]) for name in names if self.environment.get(name)]
        return {prefix for prefix in _existing(prefixes) if prefix.parent != prefix and os.access(prefix, os.W_OK)}

    def _writable_top(self, folder: Path, caches: Iterable[Path]) -> Iterator[Mount]:
        """In place of a layer: new files can be made in the folder, and what it holds is read-only."""
        private = self.scratch / "tops" / digest(str(folder))
        private.mkdir(parents=True)
        yield Mount("shared", folder, private)
        yield Mount("shared", private, private)  # Codex's own sandbox covers a folder in /tmp at each of its paths
        if folder == Path(self.environment.get("TMPDIR") or "/tmp").resolve():
            # Tools reuse a folder of a fixed name there, as pytest does, and the user's is read-only.
            (private / self.scratch.name).mkdir()
            self.variables["TMPDIR"] = str(folder / self.scratch.name)
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=_changed_at, reverse=True)[:_MOST_ENTRIES]
        for entry in entries:
            if entry.is_symlink():
                (private / entry.name).symlink_to(os.readlink(entry))
            elif Path(entry) not in caches and (entry.is_dir() or entry.is_file()):
                yield Mount("read-only", Path(entry), Path(entry))

    def _programs_among(self, hidden: Iterable[Path]) -> Iterator[Mount]:
        """A version manager may keep its part of the PATH beside the user's sockets."""
        folders = set(hidden)
        for entry in map(Path, self.environment.get("PATH", "").split(os.pathsep)):
            if not folders.isdisjoint(entry.parents) and entry.is_dir():
                yield Mount("read-only", entry.parent, entry.parent.resolve())

    def _dependencies(self) -> Iterator[Mount]:
        for folder in self.checkout.dependencies:
            if self.lend(folder) or not folder.is_relative_to(self.seen):
                yield self._unchanging(folder, folder.resolve())
                builds = (path for path in self.checkout.builds if folder in path.parents and path.exists())
                yield from (Mount("hidden", path, path) for path in builds)

    def _unchanging(self, path: Path, source: Path) -> Mount:
        return Mount("layer" if self._can_layer(source) else "read-only", path, source)

    def _can_layer(self, folder: Path) -> bool:
        return _can_layer(folder, self.scratch.parent)

    def _layer_of(self, mount: Mount) -> Path:
        return self.scratch / "layers" / digest(str(mount.path))

    def _arguments(self, mount: Mount) -> list[str | Path]:
        if mount.kind == "layer":
            return _layer_arguments(mount.source, self._layer_of(mount), mount.path)
        if mount.kind == "hidden" and mount.source.is_dir():
            return ["--tmpfs", mount.path]
        if mount.kind == "hidden":
            (self.scratch / "empty").touch()
            return ["--ro-bind", self.scratch / "empty", mount.path]
        return ["--bind" if mount.kind == "shared" else "--ro-bind-try", mount.source, mount.path]

    def _passwd(self) -> Path:
        """Programs look their user up, for a name and a home."""
        own = f"root:x:{_IN_PLACE_OF_ROOT}:{_IN_PLACE_OF_ROOT}::{user_folder(self.environment)}:/bin/bash\n"
        file = self.scratch / "passwd"
        file.write_bytes(os.fsencode(own) + Path("/etc/passwd").read_bytes())
        return file


def _start() -> list[str]:
    user = ["--uid", str(_IN_PLACE_OF_ROOT), "--gid", str(_IN_PLACE_OF_ROOT)] if os.geteuid() == 0 else []
    apart = ["--unshare-user", *user, "--unshare-pid", "--unshare-ipc", "--die-with-parent"]
    return [shutil.which(PROGRAM) or PROGRAM, *apart, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]


def _layer_arguments(source: Path, layer: Path, path: Path) -> list[str | Path]:
    for name in ("writes", "work"):
        (layer / name).mkdir(parents=True, exist_ok=True)
    return ["--overlay-src", source, "--overlay", layer / "writes", layer / "work", path]


@cache
def _can_layer(folder: Path, work_root: Path) -> bool:
    """It takes bubblewrap 0.11, file systems that allow it on both sides, and no other mount inside the folder."""
    with tempfile.TemporaryDirectory(dir=work_root) as layer:
        command = [*_start(), *_layer_arguments(folder, Path(layer), folder), "true"]
        return subprocess.run(command, capture_output=True, start_new_session=True).returncode == 0


def _existing(paths: Iterable[Path]) -> set[Path]:
    return {path.resolve() for path in paths if os.path.exists(path)}


def _changed_at(entry: os.DirEntry[str]) -> float:
    with suppress(OSError):
        return entry.stat(follow_symlinks=False).st_mtime
    return 0
