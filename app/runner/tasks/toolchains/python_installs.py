"""Installing a Python project's dependencies as they were on a day, with uv and an interpreter of that time.

The project and its dependencies are two environments, since each changes without the other.
"""

import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from importlib.metadata import Distribution, version
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name
from platformdirs import user_config_path
from uv import find_uv_bin

from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.toolchains.toolchain import (
    Builder,
    InstallError,
    Project,
    Provision,
    cached,
    end_of,
    environments_root,
)

GENERATED = "generated"
"""The folder, in a project's environment, of the source files that installing it wrote, such as `_version.py`."""
_BUILT_IN = "built-in"
_OLDEST = 8
"""The oldest Python 3 that uv installs into."""
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_FOR_TESTS, _FOR_DEVELOPERS = "test|tests|testing", "dev|develop|development"
_EXTRA = re.compile(r"""extra\s*==\s*['"]([^'"]*)['"]""")
_NAME = re.compile(r"\s*([\w.-]*)\s*(?:\[([^]]*)\])?")


class Base(NamedTuple):
    prefix: Path
    project: Path
    """The top of the repository that its editable installs lead to."""


def python_of_the_day(day: date) -> str:
    """The newest on this machine that packages had caught up with: Python 3.N came out in October of 2011 + N."""
    minors = sorted(_interpreters()) or [sys.version_info.minor]
    return f"3.{max((minor for minor in minors if date(2012 + minor, 4, 1) <= day), default=minors[0])}"


@cache
def _interpreters() -> dict[int, Path]:
    """By minor version. pyenv's are added, since its shims hide all but the selected one."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/3.*/bin")
    path = os.pathsep.join([*map(str, sorted(pyenv)), os.environ.get("PATH", "")])
    command = [find_uv_bin(), "python", "list", "--only-installed", "--offline", "--output-format=json"]
    done = subprocess.run(command, env=os.environ | _settings() | {"PATH": path}, cwd="/", capture_output=True)
    return {
        python["version_parts"]["minor"]: Path(python["path"]).resolve()
        for python in reversed(json.loads(done.stdout or "[]"))
        if (python["implementation"], python["variant"]) == ("cpython", "default")
        and python["version_parts"]["major"] == 3
        and python["version_parts"]["minor"] >= _OLDEST
    }


def environments_of(provision: Provision, day: date) -> list[Base]:
    """The environments of a task's dependencies and, if it is a package, of the project itself."""
    project, wanted = provision.project, provision.task.python or python_of_the_day(day)
    python = _interpreters().get(int(wanted.partition(".")[2]))
    if python is None:
        raise InstallError(f"task {provision.task.id} needs Python {wanted}; `uv python install {wanted}` gets it")
    manifest, setup_py = project.texts("pyproject.toml", "setup.py")
    document = _toml(manifest)
    is_a_package = setup_py or ("build-system" in document and _at(document, "tool.poetry.package-mode") is not False)
    lock = next(filter(project.has, project.upwards("uv.lock")), None)
    own = _own_environment(provision, python, lock) if is_a_package else None
    if lock:
        dependencies = _synced(provision, python, lock, document)
    else:
        dependencies = _resolved(provision, python, day, document, own)
    bases = [Base(own, Path((own / _BUILT_IN).read_text()))] if own else []
    return [*bases, Base(dependencies, provision.seen)]


def _own_environment(provision: Provision, python: Path, lock: str | None) -> Path:
    """An editable install, for its version and entry points. Build tools of today make it: old ones cannot."""
    project = provision.project
    packages = {"."}
    for package in _toml(project.texts(lock)[0]).get("package", []) if lock else []:
        if place := _at(package, "source.editable"):  # the other members of a workspace
            packages.add(
                os.path.relpath(project.from_top(os.path.join(lock or "", "..", place)), project.folder or ".")
            )

    def build(target: Path) -> None:
        with provision.builder() as builder:
            _uv(builder, "venv", "--allow-existing", f"--python={python}", str(target))
            editable = [f"--editable={package}" for package in sorted(packages)]
            _uv(builder, "pip", "install", f"--python={target}", "--no-deps", *editable)
            for path in Git(builder.top, ours=True).fields("ls-files", "-z", "--others"):
                if re.fullmatch(r"(.*/)?\w*version\w*\.py", path) and not {"build", ".venv"} & set(path.split("/")):
                    (target / GENERATED / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(builder.top / path, target / GENERATED / path)
            (target / _BUILT_IN).write_text(str(builder.seen))

    manifests = [f"{package}/{name}" for package in sorted(packages) for name in _MANIFESTS]
    return cached("python-project", [str(python), project.folder, project.ids(*manifests)], build)


def _synced(provision: Provision, python: Path, lock: str, document: dict[str, Any]) -> Path:
    groups = _matching(_FOR_TESTS, document.get("dependency-groups", {}))
    extras = _wanted(list(_at(document, "project.optional-dependencies") or ()), unless=groups)
    options = [f"--extra={name}" for name in extras]
    if groups:
        options += ["--no-default-groups", *(f"--group={name}" for name in groups)]

    def build(target: Path) -> None:
        with provision.builder() as builder:
            frozen = ("--frozen", "--no-install-workspace", "--compile-bytecode", f"--python={python}")
            _uv(builder, "venv", "--allow-existing", f"--python={python}", str(target))
            _uv(builder, "sync", *frozen, *options, UV_PROJECT_ENVIRONMENT=str(target))

    return cached("python", [str(python), provision.project.folder, provision.project.ids(lock), options], build)


def _resolved(provision: Provision, python: Path, day: date, document: dict[str, Any], own: Path | None) -> Path:
    project = provision.project
    if _at(document, "tool.uv.sources") or _at(document, "tool.poetry.source"):
        # A private package's name may be a stranger's on the public index.
        raise InstallError("pyproject.toml takes packages from sources of its own, and there is no uv.lock")
    name, requirements = _requirements(project, document, own)
    if "pytest" in provision.task.command:
        requirements.append("pytest")
    requirements.append("setuptools; python_version < '3.12'")  # which every environment then had
    texts = {"requirements.in": "\n".join(requirements), "constraints.txt": "\n".join(_locked(project))}
    as_of = (f"--exclude-newer={end_of(day)}", f"--python={python}")

    def resolve(target: Path) -> None:
        for written, text in texts.items():
            (target / written).write_text(text)
        with provision.builder() as builder:
            files = (f"{target}/requirements.in", f"--constraints={target}/constraints.txt", f"-o{target}/pins.txt")
            plainly = ("--no-header", "--no-annotate", f"--no-emit-package={name}")
            _uv(builder, "pip", "compile", *files, *as_of, *plainly)
        with (target / "pins.txt").open("a") as file:  # such as the index that a requirements file names
            file.writelines(f"{line}\n" for line in requirements if line.startswith("-"))

    pins = cached("python-versions", [str(python), texts, day], resolve) / "pins.txt"

    def install(target: Path) -> None:
        with provision.builder() as builder:
            _uv(builder, "venv", "--allow-existing", f"--python={python}", str(target))
            _uv(builder, "pip", "install", f"--python={target}", "--no-deps", "--compile-bytecode", f"-r{pins}")

    return cached("python", [str(python), pins.read_text()], install)


def _requirements(project: Project, document: dict[str, Any], own: Path | None) -> tuple[str, list[str]]:
    """The project's name, and what it and its tests need. What developers need stands in where tests have no list."""
    name, declared = _at(document, "project.name") or "the-project", _at(document, "project.dependencies") or []
    extras: dict[str, list[str]] = dict(_at(document, "project.optional-dependencies") or {})
    if own:
        distribution = Distribution.at(next(own.glob("lib/*/site-packages/*.dist-info")))
        name, declared, extras = distribution.name, [], {}
        for line in distribution.requires or []:
            extra = _EXTRA.search(line)
            (extras.setdefault(extra[1], []) if extra else declared).append(_EXTRA.sub("python_version > '0'", line))
    else:
        declared = [*declared, *(_at(document, "tool.poetry.dependencies") or ())]

    lists = [*extras.items(), *_groups(document), *_requirement_files(project)]
    wanted = _wanted([key for key, _ in lists])
    lines = [*declared, *(line for key, listed in lists if key in ("", *wanted) for line in listed)]
    requirements, expanded = [], set[str]()
    for line in lines:
        [(package, asked)] = _NAME.findall(line)[:1]
        if package == "." or canonicalize_name(package) == canonicalize_name(name):
            new = {extra.strip() for extra in asked.split(",")} - expanded
            lines += [more for extra in sorted(new) for more in extras.get(extra, [])]
            expanded |= new
        elif package != "python":
            requirements.append(line)
    return name, requirements


def _groups(document: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Poetry's give only names here, and its lock file the versions."""
    groups = document.get("dependency-groups", {})
    for name, entries in groups.items():
        included = (line for entry in entries if isinstance(entry, dict) for line in groups[entry["include-group"]])
        yield name, [line for line in (*entries, *included) if isinstance(line, str)]
    for name, group in (_at(document, "tool.poetry.group") or {}).items():
        yield name, list(group.get("dependencies", ()))
    for key in ("tool.poetry.dev-dependencies", "tool.uv.dev-dependencies"):
        if listed := _at(document, key):
            yield "dev", list(listed)


def _requirement_files(project: Project) -> Iterator[tuple[str, list[str]]]:
    """Each with the word in its name, such as `test`. The project's main list has none."""
    for path in project.paths():
        if found := re.fullmatch(r"requirements[/_-]?(\w*)\.txt|(\w+)[/_-]requirements\.txt", path):
            yield found[1] or found[2] or "", list(_lines_of(project, path))


def _lines_of(project: Project, path: str, within: Sequence[str] = ()) -> Iterator[str]:
    for written in project.texts(path)[0].replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)(#.*|--hash[= ]\S+)", "", written).strip().removeprefix("-e ")
        if other := re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line):
            if path not in within:
                yield from _lines_of(project, os.path.normpath(os.path.join(path, "..", other[1])), [*within, path])
        elif line and not line.startswith(("-c", "--constraint")):
            yield line


def _locked(project: Project) -> list[str]:
    """The versions in Poetry's or PDM's lock file, apart from those that differ by platform."""
    packages = [
        package for text in project.texts("poetry.lock", "pdm.lock") for package in _toml(text).get("package", [])
    ]
    versions: dict[str, set[str]] = {}
    for package in packages:
        versions.setdefault(package["name"], set()).add(package["version"])
    return [f"{name}=={min(found)}" for name, found in versions.items() if len(found) == 1]


def _wanted(names: Sequence[str], unless: Sequence[str] = ()) -> list[str]:
    return _matching(_FOR_TESTS, names) or ([] if unless else _matching(_FOR_DEVELOPERS, names))


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name)]


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InstallError(f"its pyproject.toml or lock file is not valid TOML: {error}") from None


def _at(document: Any, keys: str) -> Any:
    for key in keys.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _uv(builder: Builder, *arguments: str, **variables: str) -> None:
    """A copy runs, since effortgate may be installed in the checkout, which a sandbox hides."""
    program = cached("uv", version("uv"), lambda target: shutil.copy(find_uv_bin(), target)) / "uv"
    builder.run([str(program), "--quiet", *arguments], _settings() | variables)


def _settings() -> dict[str, str]:
    settings = {"UV_CACHE_DIR": str(environments_root() / "downloads/uv"), "UV_PYTHON_DOWNLOADS": "never"}
    if not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & os.environ.keys() and (index := _index_of_pip()):
        settings["UV_DEFAULT_INDEX"] = index
    return settings


def _index_of_pip() -> str | None:
    """uv reads none of pip's settings, and would ask the public index for what the user gets from their own."""
    user = Path.home()
    folders = [Path("/etc"), Path("/etc/xdg/pip"), user / ".pip", user / ".config/pip", user_config_path("pip")]
    files = configparser.ConfigParser(interpolation=None, strict=False)
    files.read([*(folder / "pip.conf" for folder in folders), os.environ.get("PIP_CONFIG_FILE", "")])
    in_files = (files.get(section, "index-url", fallback=None) for section in ("install", "global"))
    return os.environ.get("PIP_INDEX_URL") or next(filter(None, in_files), None)
