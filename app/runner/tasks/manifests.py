"""Manifests hold both what a fix may need, such as a dependency, and how the tests run. This takes the two apart."""

import configparser
import io
import json
import tomllib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import tomli_w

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


_MANIFESTS = {
    "pyproject.toml": _Manifest(
        tomllib.loads,
        tomli_w.dumps,
        "tool/pytest tool/coverage tool/tox tool/hatch/envs tool/poe tool/pdm/scripts tool/pixi/tasks tool/taskipy "
        "project/entry-points/pytest11 tool/poetry/plugins/pytest11 project/scripts/pytest dependency-groups",
    ),
    "setup.cfg": _Manifest(
        _read_ini, _write_ini, "tool:pytest pytest nosetests aliases tox:tox testenv options.entry_points/pytest11"
    ),
    "package.json": _Manifest(
        json.loads, _write_json, "scripts config devDependencies jest mocha ava tap vitest jasmine nyc c8 babel"
    ),
    "composer.json": _Manifest(json.loads, _write_json, "scripts require-dev autoload-dev"),
    "deno.json": _Manifest(json.loads, _write_json, "tasks test"),
    "Cargo.toml": _Manifest(
        tomllib.loads,
        tomli_w.dumps,
        "test dev-dependencies package/autotests lib/test lib/doctest lib/harness profile workspace/default-members",
    ),
}


def is_manifest(path: str) -> bool:
    return PurePosixPath(path).name in _MANIFESTS


def with_test_sections(path: str, content: bytes | None, source: bytes | None) -> bytes | None:
    """`content`, with the test sections that `source` has. None if it is missing, or either cannot be read.

    Where the sections are the same already, it comes back byte for byte.
    """
    manifest = _MANIFESTS[PurePosixPath(path).name]
    if content is None:
        return None
    try:
        document = manifest.read(content.decode("utf-8-sig"))
        wanted = {} if source is None else manifest.read(source.decode("utf-8-sig"))
        sections = [section.split("/") for section in manifest.test_sections.split()]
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
