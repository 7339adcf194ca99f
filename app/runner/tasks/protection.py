"""Which files are a task's tests, by the conventions of common languages, and which of an attempt's changes count.

The tests are frozen, with whatever only a test runner reads: a `conftest.py` can report a failure as a pass. A manifest
holds both what a fix may need, such as a dependency, and how the tests run, so it is taken apart.
"""

import ast
import configparser
import io
import json
import os
import re
import shlex
import tomllib
import warnings
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import tomli_w

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks.git import LINK, PLAIN, Change, Git
from effortgate.runner.tasks.rust_tests import with_tests_of

_SOURCE = (
    r"\.(py|[cm]?[jt]sx?|coffee|rs|go|rb|java|kts?|scala|groovy|cs|fs|swift|mm?|php|c|cc|cpp|cxx|exs?|erl|hs|ml|"
    r"clj[sc]?|dart|lua|pl|t|[rR]|jl|zig|nim|sh|bash|bats|ps1|sql|el|vim|tcl|awk)"
)
_TEST_NAME = re.compile(rf"(tests?|test[_-].*|.*[_.-](tests?|spec|unittest)|.*[a-z0-9]Tests?){_SOURCE}")
_TEST_FOLDER = re.compile(r"(?i)tests?|specs?|__(tests|snapshots|mocks|fixtures)__|test[_-]?data|.+[._-]tests")
_TOP_TEST_FOLDERS = ("t", "testing", "e2e", "testsuite")
_DATA = re.compile(r"(?i)_.*(?<!__tests__)|(test[_-]?|spec_)?(data|fixtures?|resources)")
_SUPPORT = re.compile(rf"{_DATA.pattern}|(test[_-]?|spec_)?(helpers?|support|utils?|common|setup)|conftest|mod")
_TEST_CONFIGURATION = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "tox.toml", "noxfile.py"),
    *(".coveragerc", "jest.config.*", "jest.setup.*", "vitest.config.*", "vitest.workspace.*", "vitest.setup.*"),
    *("setupTests.*", ".mocharc*", "ava.config.*", "karma.conf.*", "playwright.config.*", ".taprc", ".nycrc*"),
    *(".c8rc*", "*.snap", ".rspec", "phpunit.xml*", "phpunit.dist.xml", "nextest.toml", "*.runsettings"),
)
_BUILD_FILES = (
    *("Makefile", "makefile", "GNUmakefile", "*.mk", "justfile", "Justfile", "Taskfile.y*ml", "Rakefile"),
    *("CMakeLists.txt", "meson.build", "pom.xml", "*.gradle", "*.gradle.kts", "gradle.properties", "build.sbt"),
    *("mix.exs", "Directory.Build.*", "go.work", "vite.config.*", "babel.config.*", ".babelrc*"),
)
"""A fix may need these, though they can also decide what a test command runs."""
_LAUNCHERS = (
    *("gradlew", "mvnw", ".npmrc", ".yarnrc*", "bunfig.toml", "node.config.json"),
    *("sitecustomize.*", "usercustomize.*", "*.pth", "*.pyc"),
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
_ONLY_TESTS_FOLDER = re.compile(r"(?i)tests|__\w+__|test[_-]?data|.+[._-]tests")
_PYTHON_TEST_CLASS = re.compile(rb"(?m)^class (Test|\w+Tests?\(|\w+\(.*TestCase)")
_PYTHON_TEST = re.compile(rb"%b|^\s*(async\s+)?def test" % _PYTHON_TEST_CLASS.pattern)
_SCRIPT_TEST = re.compile(rb"""\b(it|test|describe|suite)(\.\w+)*\(\s*["'`]|\bassert\b|\bexpect\(""")
_COMPILED_TEST = re.compile(rb"\bmain\s*\(|\bTEST\w*\(|\b(?i:assert)\w|[@\[]\w*(?i:test)\b|RSpec")
_ALWAYS_A_TEST = re.compile(r"[.]test[.]|[.]spec[.]|_test[.]go$")
_GRADING_SCRIPT = re.compile(r"(?i)(.*[/_.-])?(run_?)?(tests?|checks?|verify|grader?|scorer?|eval|ci)([/_.-].*)?")


class Sifted(NamedTuple):
    kept: list[Change]
    discarded: list[str]
    """The files whose changes were undone, in whole or in part."""


def tests_among(task: Task, solution: Iterable[Change]) -> list[Change]:
    """The part of a solution that is its tests, with their data and configuration."""
    tests = []
    for change in solution:
        if matches(change.path, task.unprotect):
            continue
        if _belongs_to_the_tests(task, change) or _is_a_test_file(change.path, change.after or change.before):
            tests.append(change)
        elif is_manifest(change.path) and change.after is not None:
            merged = _with_test_sections(change.path, change.before, source=change.after, dependencies=True)
            if merged not in (None, change.before):
                tests.append(change._replace(after=merged))
        elif change.path.endswith(".rs") and change.after is not None:
            merged = with_tests_of(change.after, change.before or b"")
            if merged != (change.before or b""):
                tests.append(change._replace(after=merged))
    return tests


def sift(task: Task, attempt: Iterable[Change], build_may_change: bool = False) -> Sifted:
    """Take out of an attempt's changes all that could make tests pass without the work being done."""
    sifted, attempt = Sifted([], []), list(attempt)
    needed = _new_tests_in_the_build(task, attempt) if build_may_change else set()
    removed = {_rust_module(change.path): change.before for change in attempt if change.after is None}
    for change in attempt:
        moved = removed.get(_rust_module(change.path)) if change.before is None else None
        allowed = change if change.path in needed else _allowed_part(task, change, build_may_change, moved)
        if allowed is not None:
            sifted.kept.append(allowed)
        if allowed != change:
            sifted.discarded.append(change.path)
    return sifted


def _new_tests_in_the_build(task: Task, attempt: list[Change]) -> set[str]:
    """An attempt's new test files, if it added one to a Makefile or the like, which would not work without them."""
    new = [change.path for change in attempt if _is_new_and_harmless(task, change) and is_test(change.path)]
    names = [os.fsencode(PurePosixPath(path).stem) for path in runnable_tests(new)]
    builds = [change for change in attempt if _is_a_build_file(change.path) and not is_test(change.path)]
    is_named = any(name in (one.after or b"") and name not in (one.before or b"") for one in builds for name in names)
    return set(new) if is_named else set()


def _is_new_and_harmless(task: Task, change: Change) -> bool:
    """Whether it can add a test at most, and cannot steer the others."""
    path = change.path
    steers = is_test_configuration(path) or is_launcher(path) or is_manifest(path) or _shadows_a_runner(path)
    is_reserved = matches(path, task.protect) or path in task.tests
    return change.before is None and change.mode_after != LINK and not steers and not is_reserved


def _is_new_source(task: Task, change: Change) -> bool:
    """Of a new file among the source, a name such as `ab_test.rb` or `spec/schema.json` does not make it a test."""
    *folders, _ = change.path.split("/")
    holds_tests = any(pattern.search(change.after or b"") for pattern in (_PYTHON_TEST, _SCRIPT_TEST, _COMPILED_TEST))
    as_source = "/".join([*(folder for folder in folders if folder not in ("spec", "specs")), "-"])
    is_among_source = bool(folders) and not is_test(f"{folders[0]}/-") and not is_test(as_source)
    is_run_by_name = _ALWAYS_A_TEST.search(change.path) is not None
    return is_among_source and not holds_tests and not is_run_by_name and _is_new_and_harmless(task, change)


def _rust_module(path: str) -> str:
    """The same for `a.rs` and `a/mod.rs`, between which a module's tests move with it."""
    return re.sub(r"/mod\.rs$", ".rs", path)


def with_what_tests_need(change: Change, in_place: bytes) -> Change:
    """The same change, set against the file as it is with the tests in place, and with the packages that they add."""
    after = change.after
    if in_place != change.before and is_manifest(change.path):
        after = _with_test_sections(change.path, after, source=in_place, dependencies=True) or after
    return change._replace(before=in_place, after=after)


def may_hold_tests(task: Task, path: str) -> bool:
    """By its name alone: whether `sift` could take any of this file for a test or a test's configuration."""
    return (
        is_test(path)
        or is_manifest(path)
        or path.endswith(".rs")
        or _belongs_to_the_tests(task, Change(path, b"", b""))
    )


def changes_the_build(task: Task, change: Change) -> bool:
    return _is_a_build_file(change.path) and not matches(change.path, task.unprotect)


def frozen_in(task: Task, folder: Path, build_may_change: bool) -> list[str]:
    """What an attempt may not change in a work folder, for its agent. A folder that is all frozen is named once."""
    frozen, manifests = [], []
    tracked = Git(folder, ours=True).fields("ls-files", "-z")
    mixed_folders = {Path()}
    for path in tracked:
        content = (folder / path).read_bytes() if is_test(path) and (folder / path).is_file() else b""
        if is_manifest(path) and not _belongs_to_the_tests(task, Change(path, content, content)):
            manifests += [] if matches(path, task.unprotect) else [f"the test settings in {path}"]
        elif _allowed_part(task, Change(path, content, content), build_may_change) is None:
            frozen.append(Path(path))
            continue
        mixed_folders.update(Path(path).parents)
    tops = (next(top for top in (*reversed(path.parents), path) if top not in mixed_folders) for path in frozen)
    if any(path.endswith(".rs") for path in tracked):
        manifests.append("the #[test] and #[cfg(test)] items in .rs files")
    return [*(f"{top}/" if (folder / top).is_dir() else str(top) for top in dict.fromkeys(tops)), *manifests]


def _allowed_part(task: Task, change: Change, build_may_change: bool, moved: bytes | None = None) -> Change | None:
    """`moved` is what a new file held under its old name."""
    if matches(change.path, task.unprotect):
        return change
    if (_belongs_to_the_tests(task, change) and not _is_new_source(task, change)) or change.links_outside:
        return None
    if _starts_the_tests(change.path) or (_is_a_build_file(change.path) and not build_may_change):
        return None
    if change.before is None and _shadows_a_runner(change.path):
        return None
    if is_manifest(change.path):
        merged = _with_test_sections(change.path, change.after, source=change.before)
        return None if merged is None or change.mode_after != PLAIN else change._replace(after=merged)
    if change.path.endswith(".rs") and change.after is not None and change.mode_after != LINK:
        return change._replace(after=with_tests_of(change.before or moved, change.after))
    return change


def _belongs_to_the_tests(task: Task, change: Change) -> bool:
    path = change.path
    if is_test_configuration(path) or matches(path, task.protect):
        return True
    if is_test(path):
        return _is_a_test_file(path, change.after if change.before is None else change.before)
    if path in task.tests:
        return True
    # The check may also name the very file that is to be fixed, so its name must say that it grades.
    is_a_script = change.before is not None and _GRADING_SCRIPT.fullmatch(path) is not None
    return is_a_script and path in map(os.path.normpath, words_in(task.command))


def words_in(command: str) -> list[str]:
    """A shell command's words, without its variables expanded."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names this file, or a folder that it is in. `*` crosses folders."""
    return any(
        path == pattern or fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*") for pattern in patterns
    )


def is_test(path: str) -> bool:
    """Whether it is named like a test, or like its data or helpers."""
    *folders, name = path.split("/")
    if folders and folders[0] in _TOP_TEST_FOLDERS:
        return True
    return bool(_TEST_NAME.fullmatch(name)) or any(map(_TEST_FOLDER.fullmatch, folders))


def _is_a_test_file(path: str, content: bytes | None) -> bool:
    """Source can be named like a test, as werkzeug/test.py is. In doubt, a file is a test."""
    return is_test(path) and not (content and _may_be_source(path) and _is_library_code(path, content))


def _may_be_source(path: str) -> bool:
    """For a file that is named like a test: whether it lies where a project's own code may."""
    file = PurePosixPath(path)
    folders = file.parent.parts
    if path.startswith("src/main/") or "/src/main/" in path:
        return True
    if folders and (folders[0] in _TOP_TEST_FOLDERS or _TEST_FOLDER.fullmatch(folders[0])):
        return False
    if any(map(_ONLY_TESTS_FOLDER.fullmatch, folders)) or _ALWAYS_A_TEST.search(file.name):
        return False
    if any(map(_TEST_FOLDER.fullmatch, folders)):  # a package's own, as in django/test, or a monorepo's tests
        is_in_a_package = file.suffix in (".py", ".go") or folders[0] in ("src", "lib")
        return is_in_a_package and (file.stem == "__init__" or not any(map(_SUPPORT.fullmatch, (*folders, file.stem))))
    return not re.fullmatch(r"(?i)test[_-]?(helpers?|support|setup|fixtures?|data|common)", file.stem)


def _is_library_code(path: str, content: bytes) -> bool:
    """Whether it defines things for others to use, and no test."""
    suffix = PurePosixPath(path).suffix
    if "src/main/" in path or suffix == ".go":
        return True
    if suffix == ".rs":
        return b"pub " in content and not re.search(rb"#\[[\w:]*test\b", content)
    if re.fullmatch(r"\.[cm]?[jt]sx?", suffix):
        return b"export" in content and not _SCRIPT_TEST.search(content)
    if suffix != ".py" or (_PYTHON_TEST_CLASS.search(content) and b"__test__ = False" not in content):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):  # of the project's own escapes
            module = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return False
    defines = any(isinstance(one, ast.FunctionDef | ast.ClassDef | ast.Assign | ast.ImportFrom) for one in module.body)
    return defines and not any(map(_acts_when_run, module.body)) and not any(map(_is_a_test_function, ast.walk(module)))


def _is_a_test_function(node: ast.AST) -> bool:
    """One that gives an answer and checks nothing, as `test_odd` in jinja2/tests.py does, is none."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or not node.name.startswith("test"):
        return False
    answers = any(isinstance(inner, ast.Return) and inner.value for inner in ast.walk(node))
    return not answers or re.search(r"\b(assert|raises|check|expect)", ast.unparse(node)) is not None


def _acts_when_run(statement: ast.stmt) -> bool:
    """As a script that checks something does."""
    if isinstance(statement, ast.If | ast.Try):
        return any(map(_acts_when_run, statement.body + statement.orelse))
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Constant)
    return isinstance(statement, ast.Assert | ast.Raise | ast.For | ast.While | ast.With)


def is_test_configuration(path: str) -> bool:
    """A file that only a test runner reads."""
    return matches(PurePosixPath(path).name, _TEST_CONFIGURATION)


def is_launcher(path: str) -> bool:
    """A file that can decide what a test command runs, though it serves other ends too."""
    return _is_a_build_file(path) or _starts_the_tests(path)


def _is_a_build_file(path: str) -> bool:
    return matches(PurePosixPath(path).name, _BUILD_FILES)


def _starts_the_tests(path: str) -> bool:
    *folders, name = path.split("/")
    return matches(name, _LAUNCHERS) or any(matches(folder, _LAUNCHER_FOLDERS) for folder in folders)


def _shadows_a_runner(path: str) -> bool:
    """Whether `python -m pytest` and its kin would import this file in place of the real thing."""
    return bool(_RUNNER_MODULE.fullmatch(path))


def lists_dependencies(path: str) -> bool:
    return matches(PurePosixPath(path).name, _DEPENDENCY_LISTS)


def is_code(path: str) -> bool:
    """Whether a change to this file could be what makes a test pass."""
    return not (is_test(path) or is_test_configuration(path) or _PROSE.fullmatch(path))


def runnable_tests(paths: Iterable[str]) -> list[str]:
    """The files to hand to a test runner: those named as tests, or else the other programs in a folder of tests."""
    programs = [path for path in map(PurePosixPath, filter(is_test, paths)) if re.fullmatch(_SOURCE, path.suffix)]
    named = [path for path in programs if _TEST_NAME.fullmatch(path.name) and not _lies_in(_DATA, path)]
    others = (path for path in programs if not _lies_in(_SUPPORT, path) and not _SUPPORT.fullmatch(path.stem))
    return list(map(str, named or others))


def _lies_in(kind: re.Pattern[str], path: PurePosixPath) -> bool:
    """Only from a folder of tests on do names tell: src/data may have tests, and tests/data has none."""
    folders = path.parent.parts
    first = next((index for index in range(len(folders)) if is_test("/".join([*folders[: index + 1], "-"]))), None)
    return first is not None and any(map(kind.fullmatch, folders[first:]))


Document = dict[str, Any]


def _read_ini(text: str) -> Document:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _write_ini(document: Document) -> str:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_dict(document)
    text = io.StringIO()
    parser.write(text)
    return text.getvalue()


def _write_json(document: Document) -> str:
    return json.dumps(document, indent=2) + "\n"


class _Manifest(NamedTuple):
    read: Callable[[str], Document]
    write: Callable[[Document], str]
    test_sections: str
    """Separated by spaces, with `/` between the keys that lead to each."""
    test_dependencies: str = ""
    """Likewise. They come with a task's tests, but an attempt may change them, as its lock file must agree."""


_MANIFESTS = {
    "pyproject.toml": _Manifest(
        tomllib.loads,
        tomli_w.dumps,
        "tool/pytest tool/coverage tool/tox tool/hatch/envs tool/poe tool/pdm/scripts tool/pixi/tasks tool/taskipy "
        "project/entry-points/pytest11 tool/poetry/plugins/pytest11 project/scripts/pytest",
        "dependency-groups",
    ),
    "setup.cfg": _Manifest(
        _read_ini, _write_ini, "tool:pytest pytest nosetests aliases tox:tox testenv options.entry_points/pytest11"
    ),
    "package.json": _Manifest(
        json.loads, _write_json, "scripts config jest mocha ava tap vitest jasmine nyc c8 babel", "devDependencies"
    ),
    "composer.json": _Manifest(json.loads, _write_json, "scripts autoload-dev", "require-dev"),
    "deno.json": _Manifest(json.loads, _write_json, "tasks test"),
    "Cargo.toml": _Manifest(
        tomllib.loads,
        tomli_w.dumps,
        "test package/autotests lib/test lib/doctest lib/harness profile workspace/default-members",
        "dev-dependencies",
    ),
}


def is_manifest(path: str) -> bool:
    return PurePosixPath(path).name in _MANIFESTS


def _with_test_sections(
    path: str, content: bytes | None, source: bytes | None, dependencies: bool = False
) -> bytes | None:
    """`content`, with the test sections that `source` has. None if it is missing, or either cannot be read.

    Where the sections are the same already, it comes back byte for byte.
    """
    manifest = _MANIFESTS[PurePosixPath(path).name]
    if content is None:
        return None
    try:
        document = manifest.read(content.decode("utf-8-sig"))
        wanted = {} if source is None else manifest.read(source.decode("utf-8-sig"))
        names = manifest.test_sections.split() + (manifest.test_dependencies.split() if dependencies else [])
        sections = [name.split("/") for name in names]
        differing = [keys for keys in sections if _section(document, keys) != _section(wanted, keys)]
        for keys in differing:
            _put(document, keys, _section(wanted, keys))
        return manifest.write(document).encode() if differing else content
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):  # its syntax or its shape
        return None


def _section(document: Any, keys: list[str]) -> Any:
    for key in keys:
        if document is None:
            break
        document = document.get(key)
    return document


def _put(document: Document, keys: list[str], section: Any) -> None:
    for key in keys[:-1]:
        document = document.setdefault(key, {})
    if section is None:
        del document[keys[-1]]
    else:
        document[keys[-1]] = section
