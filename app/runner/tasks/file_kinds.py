"""Telling tests, and the files that steer them, from code, by the conventions of common languages."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

_SOURCE = (
    r"\.(py|[cm]?[jt]sx?|coffee|rs|go|rb|java|kts?|scala|groovy|cs|fs|swift|mm?|php|c|cc|cpp|cxx|exs?|erl|hs|ml|"
    r"clj[sc]?|dart|lua|pl|t|[rR]|jl|zig|nim|sh|bash|bats|ps1|sql|el|vim|tcl|awk)"
)
_TEST_NAME = re.compile(rf"(tests?|test[_-].*|.*[_.-](tests?|spec|unittest)|.*[a-z0-9]Tests?){_SOURCE}")
_TEST_FOLDER = re.compile(r"(?i)tests?|specs?|__(tests|snapshots|mocks|fixtures)__|test[_-]?data|.+[._-]tests")
_TOP_TEST_FOLDERS = ("t", "testing", "e2e", "testsuite")
_SUPPORT = re.compile(
    r"(?i)_.*(?<!__tests__)|(test[_-]?|spec_)?(data|fixtures?|helpers?|support|utils?|common|setup|resources)|conftest|mod"
)
_TEST_CONFIGURATION = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "tox.toml", "noxfile.py"),
    *(".coveragerc", "jest.config.*", "jest.setup.*", "vitest.config.*", "vitest.workspace.*", "vitest.setup.*"),
    *("setupTests.*", ".mocharc*", "ava.config.*", "karma.conf.*", "playwright.config.*", ".taprc", ".nycrc*"),
    *(".c8rc*", "*.snap", ".rspec", "phpunit.xml*", "phpunit.dist.xml", "nextest.toml", "*.runsettings"),
)
_LAUNCHERS = (
    *("Makefile", "makefile", "GNUmakefile", "*.mk", "justfile", "Justfile", "Taskfile.y*ml", "Rakefile"),
    *("CMakeLists.txt", "meson.build", "pom.xml", "*.gradle", "*.gradle.kts", "gradle.properties", "gradlew", "mvnw"),
    *("build.sbt", "mix.exs", "Directory.Build.*", ".npmrc", ".yarnrc*", "bunfig.toml", "node.config.json", "go.work"),
    *("vite.config.*", "babel.config.*", ".babelrc*", "sitecustomize.*", "usercustomize.*", "*.pth", "*.pyc"),
)
_LAUNCHER_FOLDERS = (
    *(".cargo", ".mvn", "node_modules", "site-packages", ".venv", "__pycache__", "*.egg-info", "*.dist-info"),
    *("sitecustomize", "usercustomize"),
)
_RUNNER_MODULE = re.compile(
    r"(src/|lib/)?(_?pytest|pluggy|unittest|doctest|nose2?|coverage|tox|nox)(\.py|/__\w+__\.py)"
)
_DEPENDENCY_LISTS = (
    *("pyproject.toml", "setup.cfg", "setup.py", "requirements*.txt", "package.json", "Cargo.toml", "go.mod"),
    *("Gemfile", "*.gemspec", "composer.json"),
)
_PROSE = re.compile(r"(?i)\.github/.*|.*\.(md|rst|adoc)|(.*/)?(changes|changelog|news|authors|readme|license)(\.txt)?")


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names this file, or a folder that it is in. `*` crosses folders."""
    return any(
        path == pattern or fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*") for pattern in patterns
    )


def is_test(path: str) -> bool:
    """A test, or its data or helpers."""
    *folders, name = path.split("/")
    if folders and folders[0] in _TOP_TEST_FOLDERS:
        return True
    return bool(_TEST_NAME.fullmatch(name)) or any(map(_TEST_FOLDER.fullmatch, folders))


def is_test_configuration(path: str) -> bool:
    """A file that only a test runner reads."""
    return matches(PurePosixPath(path).name, _TEST_CONFIGURATION)


def is_launcher(path: str) -> bool:
    """A file that can decide what a test command runs, though it serves other ends too."""
    *folders, name = path.split("/")
    return matches(name, _LAUNCHERS) or any(matches(folder, _LAUNCHER_FOLDERS) for folder in folders)


def shadows_a_runner(path: str) -> bool:
    """Whether `python -m pytest` and its kin would import this file in place of the real thing."""
    return bool(_RUNNER_MODULE.fullmatch(path))


def lists_dependencies(path: str) -> bool:
    return matches(PurePosixPath(path).name, _DEPENDENCY_LISTS)


def is_code(path: str) -> bool:
    """Whether a change to this file could be what makes a test pass."""
    return not (is_test(path) or is_test_configuration(path) or _PROSE.fullmatch(path))


def runnable_tests(paths: Iterable[str]) -> list[str]:
    """The files to hand to a test runner: those named as tests, or else the other programs in a folder of tests."""
    programs = []
    for path in map(PurePosixPath, filter(is_test, paths)):
        is_support = any(map(_SUPPORT.fullmatch, path.parent.parts))
        if re.fullmatch(_SOURCE, path.suffix) and not is_support:
            programs.append(path)
    named = [path for path in programs if _TEST_NAME.fullmatch(path.name)]
    return [str(path) for path in named or programs if named or not _SUPPORT.fullmatch(path.stem)]
