"""JavaScript and TypeScript, under npm, pnpm or yarn."""

import json
import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from effortgate.experiments.replay.tasks import TESTS
from effortgate.runner.tasks.protection import words_in
from effortgate.runner.tasks.toolchains.toolchain import (
    Builder,
    InstallError,
    Project,
    Provision,
    Toolchain,
    cached,
    end_of,
    environments_root,
    names_in,
)

_MODULES = "node_modules"
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava", "tape": "tape", "tap": "tap"}
_NEEDED_OPTIONS = ("--require", "-r", "--import", "--loader", "--config", "-c", "--ui", "--timeout", "--env")
"""Those of a test script's options that take a value, and without which tests may not run."""
_NEEDED_FLAGS = re.compile(r"--(exit|globals|dom|runInBand|forceExit|experimental-[\w-]+)")
_RUNS_BY_ITSELF = re.compile(r"""(from|require\()\s*['"](node:test|uvu)['"]""")
_LOCKED_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile --ignore-engines --non-interactive",
    "package-lock.json": "npm ci --no-audit --no-fund",
    "npm-shrinkwrap.json": "npm ci --no-audit --no-fund",
}
_DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies", "overrides")
_REGISTRY = re.compile(r"(?m)^\s*((?:@[\w.-]+:)?registry)\s*=\s*(\S+)")
_CACHES = re.compile(r"\.(cache|vite.*|tmp)")
"""What tools leave among the modules. It may hold the checkout's own code."""


class Node(Toolchain):
    suffixes = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
    programs = f"{_MODULES}/.bin"

    def is_used_by(self, project: Project) -> bool:
        return project.has("package.json")

    def test_command(self, project: Project, tests: Sequence[str]) -> tuple[str, str] | None:
        """The runner is called directly where it is known, since `npm test` often lints and builds as well."""
        manifests = _manifests(project, list(project.upwards("package.json")))
        scripts = _table(manifests[0], "scripts")
        for name in sorted(scripts, key=len):
            if re.fullmatch(r"(tests?|unit)([:_-](only|unit|run|node|js|ci))?", name):
                for part in re.split(r"&&|\|\||;", str(scripts[name])):
                    if command := _direct_call(words_in(part), project):
                        return command, f"the script `{name}` in package.json runs it"
        texts = Project(project.repository, project.commit).texts(*tests)
        if texts and all(map(_RUNS_BY_ITSELF.search, texts)) and all(test.endswith("js") for test in tests):
            return f"node --test {TESTS}", "its tests need no other runner"
        for runner, call in _RUNNERS.items():
            if any(runner in _table(manifest, "devDependencies") for manifest in manifests):
                return f"{_program(call, project)} {TESTS}", f"package.json depends on {runner}"
        if "no test specified" in str(scripts.get("test", "no test specified")):
            return None
        lock = posixpath.basename(_lock_file(project) or "package-lock.json")
        return f"{_LOCKED_INSTALLS[lock].split()[0]} test", "package.json has that script"

    def lists_dependencies(self, project: Project) -> bool:
        return True

    def installed(self, project: Project) -> list[str]:
        folders = [project.repository / project.from_top(path) for path in project.upwards(_MODULES)]
        names = [name for folder in folders for name in (*names_in(folder), *names_in(folder / ".pnpm"))]
        return [name for name in names if not _CACHES.fullmatch(name)]

    def provide(self, provision: Provision, day: date | None) -> None:
        if day is None and provision.shows_checkout:
            return
        source = _modules_of(provision, day) if day else provision.task.repository
        for folder in _packages(provision.project):
            if (source / folder / _MODULES).is_dir() and not (provision.top / folder / _MODULES).exists():
                _link(source / folder / _MODULES, provision.top / folder / _MODULES)


def _direct_call(words: list[str], project: Project) -> str | None:
    """A script's call of a known runner, for given files and with only the options that they need."""
    variables = [word for word in words if re.match(r"[A-Z_]+=", word)]
    runner = next((word for word in words if word in _RUNNERS), "node" if {"node", "--test"} <= set(words) else None)
    if runner is None:
        return None
    options: list[str] = []
    rest = iter(words[words.index(runner) + 1 :])
    for word in rest:
        if word in _NEEDED_OPTIONS:
            options += [word, next(rest, "")]
        elif word.partition("=")[0] in _NEEDED_OPTIONS or _NEEDED_FLAGS.fullmatch(word):
            options.append(word)
    call = "node --test" if runner == "node" else _program(_RUNNERS[runner], project)
    settings = [f"{name}={shlex.quote(value)}" for name, _, value in (word.partition("=") for word in variables)]
    return " ".join([*settings, call, *map(shlex.quote, options), TESTS])


def _program(call: str, project: Project) -> str:
    """In a workspace it may be installed in any folder above, where npx finds it. `--no` keeps it from fetching one."""
    return f"npx --no -- {call}" if project.folder else f"{_MODULES}/.bin/{call}"


def _manifests(project: Project, paths: Sequence[str]) -> list[Any]:
    manifests = []
    for text in project.texts(*paths):
        try:
            manifests.append(json.loads(text))
        except ValueError:
            manifests.append({})
    return manifests


def _table(manifest: Any, key: str) -> dict[str, Any]:
    table = manifest.get(key) if isinstance(manifest, dict) else None
    return table if isinstance(table, dict) else {}


def _lock_file(project: Project) -> str | None:
    places = (folder + name for folder in project.upwards("") for name in _LOCKED_INSTALLS)
    return next(filter(project.has, places), None)


def _packages(project: Project) -> list[str]:
    """The folders of the whole repository that may have modules of their own."""
    manifests = [path for path in project.blobs if posixpath.basename(path) == "package.json"]
    return [posixpath.dirname(path) for path in manifests if _MODULES not in path.split("/")]


def _modules_of(provision: Provision, day: date) -> Path:
    """A folder with the repository's shape, in which only the modules stand."""
    project = provision.project
    lock = _lock_file(project)
    whole = Project(project.repository, project.commit)
    paths = [posixpath.join(folder, "package.json") for folder in _packages(project)]
    asked = [[_table(manifest, key) for key in _DEPENDENCY_KEYS] for manifest in _manifests(whole, paths)]
    inputs = [project.folder, paths, asked]

    def resolve(target: Path) -> None:
        with provision.builder() as builder:
            _npm_install(builder, day, "--package-lock-only", "--package-lock")
            places = (builder.top / project.from_top(path) for path in project.upwards("package-lock.json"))
            [packages] = [json.loads(place.read_bytes())["packages"] for place in places if place.exists()]
        versions = {name: package.get("version") for name, package in packages.items() if name}
        (target / "versions.json").write_text(json.dumps(versions))

    def install(target: Path) -> None:
        with provision.builder() as builder:
            if not (lock and _install_locked(builder, lock)):
                _npm_install(builder, day)
            for folder in _packages(project):
                if (builder.top / folder / _MODULES).is_dir():
                    (target / folder).mkdir(parents=True, exist_ok=True)
                    shutil.move(builder.top / folder / _MODULES, target / folder / _MODULES)

    if lock:
        return cached("node", [inputs, project.ids(lock)], install)
    versions = cached("node-versions", [inputs, day], resolve) / "versions.json"
    return cached("node", [inputs, versions.read_text()], install)


def _install_locked(builder: Builder, lock: str) -> bool:
    """It fails where the package manager is missing, or too new to read the lock file."""
    with suppress(InstallError):
        builder.run(_LOCKED_INSTALLS[posixpath.basename(lock)].split(), _settings())
        return True
    for half_made in list(builder.top.glob(f"**/{_MODULES}")):
        shutil.rmtree(half_made, ignore_errors=True)
    return False


def _npm_install(builder: Builder, day: date, *options: str) -> None:
    quietly = ("--no-audit", "--no-fund", "--legacy-peer-deps")
    builder.run(["npm", "install", f"--before={end_of(day)}", *quietly, *options], _settings())


def _settings() -> dict[str, str]:
    """The user's registries are named, since a sandbox hides an .npmrc that holds a token."""
    downloads, own = environments_root() / "downloads", Path.home() / ".npmrc"
    registries = _REGISTRY.findall(own.read_text(errors="replace")) if own.is_file() else []
    return {
        **{f"npm_config_{key}": address for key, address in registries if f"npm_config_{key}" not in os.environ},
        "npm_config_cache": str(downloads / "npm"),
        "npm_config_store_dir": str(downloads / "pnpm"),
        "npm_config_update_notifier": "false",
        "YARN_CACHE_FOLDER": str(downloads / "yarn"),
        "NODE_ENV": "development",
        "CI": "true",
    }


def _link(modules: Path, target: Path) -> None:
    """A link is made again as it is, so that one to a package of the workspace leads into the work folder."""
    target.mkdir(parents=True)
    for entry in modules.iterdir():
        if entry.is_symlink():
            (target / entry.name).symlink_to(entry.readlink())
        elif entry.name == ".bin" or entry.name.startswith("@"):
            _link(entry, target / entry.name)
        elif entry.is_file():
            shutil.copy2(entry, target / entry.name)
        elif not _CACHES.fullmatch(entry.name):
            (target / entry.name).symlink_to(entry)
