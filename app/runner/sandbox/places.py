"""The places that a sandbox treats specially: where a solution or a credential lies, and what a project depends on."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from effortgate.runner.tasks.git import Git

_DEPENDENCY_FOLDERS = ("node_modules", "bower_components", "vendor", ".bundle", "Pods", "__pypackages__", ".pixi")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_HOLD_A_BUILT_COPY = (".tox", ".nox", "build", "dist", "target")
_BUILT_AMONG_DEPENDENCIES = (".cache", ".vite", ".vite-temp", ".vitest")
_CREDENTIALS = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".vault-token"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".databrickscfg", ".mlflow", ".terraform.d"),
    *(".netrc", ".pgpass", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli"),
    *(".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".cache/huggingface/token"),
    *(".mozilla", ".config/google-chrome", ".config/chromium", ".config/dask"),
)
_HISTORIES = (
    *(".bash_history", ".zsh_history", ".local/share/Trash"),
    *(".config/Code/User/History", ".config/Cursor/User/History", ".vscode-server/data/User/History"),
)
_SERVICES_THAT_RUN_COMMANDS = (
    "/run/docker.sock",
    "/run/podman",
    "/run/containerd",
    "/run/dbus",
    "/run/systemd/private",
)


class Checkout(NamedTuple):
    """What a sandbox must know of the user's repository."""

    root: Path
    copies: list[Path]
    """Its git folder, its other worktrees, and its remotes on this machine."""
    dependencies: list[Path]
    """Folders that git does not track and that hold other people's code, here and in the other worktrees."""
    builds: list[Path]
    """What lies among the dependencies, and yet was made from the project's own code."""


def survey(root: Path) -> Checkout:
    git = Git(root)
    listed = git.line("worktree", "list", "--porcelain").splitlines()
    worktrees = [Path(line.removeprefix("worktree ")).resolve() for line in listed if line.startswith("worktree ")]
    urls = git.run("config", "--get-regexp", r"^remote\..*\.url$", may_exit=[1])
    remotes = [root / url.partition(" ")[2].removeprefix("file://") for url in os.fsdecode(urls).splitlines()]
    others = [root / git.line("rev-parse", "--git-common-dir"), *worktrees, *remotes]
    copies = [
        path for path in dict.fromkeys(other.resolve() for other in others if os.path.isdir(other)) if path != root
    ]

    # A worktree often borrows the environment of the first one.
    lenders = dict.fromkeys([root, *(first for first in worktrees[:1] if (first / ".git").exists())])
    dependencies = [folder for lender in lenders for folder in _dependency_folders(lender)]
    return Checkout(root, copies, dependencies, [path for folder in dependencies for path in _builds_in(folder, root)])


def _dependency_folders(root: Path) -> Iterator[Path]:
    for name in Git(root).fields("ls-files", "-z", "--others", "--directory"):
        folder = root / name
        if folder.name in _HOLD_A_BUILT_COPY or not os.path.isdir(folder):
            continue
        if holds_dependencies(folder):
            yield folder
        elif not folder.is_symlink():
            with suppress(OSError):  # as .direnv/python-3.12
                yield from filter(holds_dependencies, sorted(folder.iterdir()))


def holds_dependencies(folder: Path) -> bool:
    if folder.name in _DEPENDENCY_FOLDERS:
        return os.path.isdir(folder)
    return any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)


class _Origin(msgspec.Struct):
    """What pip and uv write to `direct_url.json`."""

    url: str
    dir_info: dict[str, object] = {}


def _builds_in(dependencies: Path, root: Path) -> Iterator[Path]:
    """Caches of compiled code, and the copy of the project that a plain `pip install .` makes."""
    yield from (dependencies / name for name in _BUILT_AMONG_DEPENDENCIES if (dependencies / name).is_dir())
    for file in dependencies.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError):
            origin = msgspec.json.decode(file.read_bytes(), type=_Origin)
            if f"{origin.url}/".startswith(f"{root.as_uri()}/") and not origin.dir_info.get("editable"):
                installed = file.with_name("RECORD").read_text(encoding="utf-8").splitlines()
                names = {line.partition(",")[0].partition("/")[0] for line in installed} - {"..", "", file.parent.name}
                yield from (file.parents[1] / name for name in sorted(names))


def user_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())


def secrets(environment: Mapping[str, str]) -> Iterator[Path]:
    """Well-known credentials, earlier versions of the user's files, and sockets that would run a command outside."""
    user = user_folder(environment)
    yield from (user / name for name in (*_CREDENTIALS, *_HISTORIES))
    with suppress(OSError):
        if b"_auth" in (user / ".npmrc").read_bytes():  # otherwise it only names a registry
            yield user / ".npmrc"
    yield from map(Path, _SERVICES_THAT_RUN_COMMANDS)
    yield from (Path(environment[name]) for name in ("SSH_AUTH_SOCK", "XDG_RUNTIME_DIR") if environment.get(name))
