"""The places that a sandbox treats specially: where a solution or a credential lies, and what a project depends on."""

import csv
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from effortgate.runner.tasks.git import Git

_DEPENDENCY_FOLDERS = ("node_modules", "bower_components", "vendor", ".bundle", "Pods", "__pypackages__", ".pixi")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_HOLD_A_BUILT_COPY = (".tox", ".nox", "build", "dist", "target")
_BUILT_AMONG_DEPENDENCIES = (".cache", ".vite", ".vite-temp", ".vitest")
_PYTHON_PREFIXES = (
    *(".local", ".pyenv/versions/*", ".virtualenvs/*"),
    *(".local/share/uv/tools/*", ".local/share/pipx/venvs/*", ".local/pipx/venvs/*"),
)
"""In the user's folder: where a project may be installed, though the PATH does not show it."""
_CACHES_OF_SOURCE = ("jest_*", "tsx-*")
"""In the temporary folder. They hold the files that were last run, as plain text."""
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
    """Its git folder, its other worktrees, its remotes on this machine, and what was installed from it elsewhere."""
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
    sources = [root, *worktrees]
    builds = [path for folder in dependencies for path in (*_caches_in(folder), *_installed_in(folder, sources))]
    copies += [path for prefix in _python_prefixes() for path in _installed_in(prefix, sources)]
    return Checkout(root, copies, dependencies, builds)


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


def _caches_in(dependencies: Path) -> list[Path]:
    return [dependencies / name for name in _BUILT_AMONG_DEPENDENCIES if (dependencies / name).is_dir()]


def _python_prefixes() -> set[Path]:
    """The environments whose programs an agent would start."""
    prefixes = {Path(folder).parent for folder in os.get_exec_path() if folder.startswith("/")}
    prefixes |= {Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)}
    prefixes |= {prefix for pattern in _PYTHON_PREFIXES for prefix in user_folder(os.environ).glob(pattern)}
    return set(filter(os.path.isdir, prefixes))  # one may lie in another user's folder


def _installed_in(prefix: Path, sources: Sequence[Path]) -> Iterator[Path]:
    """The packages and modules that a plain `pip install .` has copied there from one of these folders."""
    addresses = tuple(f"{source.as_uri()}/" for source in sources)
    for file in prefix.glob("lib/python*/*-packages/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError):
            origin = msgspec.json.decode(file.read_bytes(), type=_Origin)
            if f"{origin.url}/".startswith(addresses) and not origin.dir_info.get("editable"):
                listed = csv.reader(file.with_name("RECORD").read_text(encoding="utf-8").splitlines())
                names = {row[0] for row in listed if row and not row[0].startswith(("..", file.parent.name))}
                yield from _own_parts(file.parents[1], {file.parents[1] / name for name in names})


def _own_parts(folder: Path, files: set[Path]) -> Iterator[Path]:
    """The fewest paths that cover these files and no other's. A namespace package holds other projects too."""
    for part in sorted({folder / file.relative_to(folder).parts[0] for file in files if folder in file.parents}):
        if all(path in files or path.is_dir() or path.suffix == ".pyc" for path in part.rglob("*")):
            yield part
        else:
            yield from _own_parts(part, files)


def user_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())


def secrets(environment: Mapping[str, str]) -> Iterator[Path]:
    """Well-known credentials, earlier versions of the user's files, and sockets that would run a command outside."""
    user = user_folder(environment)
    yield from (user / name for name in (*_CREDENTIALS, *_HISTORIES))
    yield from (path for name in _CACHES_OF_SOURCE for path in Path(environment.get("TMPDIR") or "/tmp").glob(name))
    with suppress(OSError):
        if b"_auth" in (user / ".npmrc").read_bytes():  # otherwise it only names a registry
            yield user / ".npmrc"
    yield from map(Path, _SERVICES_THAT_RUN_COMMANDS)
    yield from (Path(environment[name]) for name in ("SSH_AUTH_SOCK", "XDG_RUNTIME_DIR") if environment.get(name))
