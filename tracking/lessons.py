"""Lesson files: Markdown with `match.keywords`, `match.patterns` and `status` in the front matter.

An edit is made in place, so that no other byte of the file changes.
"""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import regex
import yaml

from effortgate.tracking.basics import front_matter
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.text_files import encoding_of, read_text, write_atomically

MAX_PATTERN = 2000
MAX_REPEATS = 100_000
_COUNTED_REPEAT = regex.compile(r"\{\s*(\d{1,12})")
_BYTE_ORDER_MARK = "\ufeff"


class Lesson(NamedTuple):
    """A piece of advice, and the keywords and patterns of the tasks that it is for."""

    name: str
    """The file's name without `.md`, with its folder where two files share that."""
    path: Path
    keywords: tuple[str, ...]
    patterns: tuple[str, ...]
    status: str
    body: str


def read_lessons(folder: Path) -> tuple[list[Lesson], list[str]]:
    """The lessons in a folder, and a message for each file that had to be skipped."""
    if not folder.is_dir():
        raise InputError("is not a folder of lessons; pass --folder, or set lessons.folder in the settings", folder)
    paths = sorted(path for path in folder.rglob("*") if _is_lesson_file(path))
    files_with_stem = Counter(path.stem for path in paths)
    lessons, skipped = [], []
    for path in paths:
        name = path.stem
        if files_with_stem[path.stem] > 1:
            name = path.relative_to(folder).with_suffix("").as_posix()
        try:
            lessons.append(_parse_lesson(name, path, read_text(path)))
        except InputError as error:
            skipped.append(str(error))
    return lessons, skipped


def _is_lesson_file(path: Path) -> bool:
    return path.suffix.lower() == ".md" and path.stem.lower() != "readme"


def _parse_lesson(name: str, path: Path, text: str) -> Lesson:
    """A lesson from its file's text. Raises InputError if the front matter is missing or faulty."""
    front = front_matter.parse(text, path)
    if not front.source:
        raise InputError("has no front matter between two `---` lines", path)
    if front.fault:
        raise front.fault
    line = front.first_line
    match = front.fields.get("match") or {}
    status = front.fields.get("status") or "active"
    if not isinstance(match, dict) or not isinstance(status, str):
        raise InputError("`match` must hold `keywords` or `patterns`, and `status` must be a word", path, line)
    for key in ("keywords", "patterns"):
        if not match and front.fields.get(key) is not None:
            raise InputError(f"`{key}` belongs under `match`", path, line)

    # Spaces at the ends of a pattern are part of it.
    patterns = tuple(pattern.strip("\n") for pattern in _texts_under(match, "patterns", path, line))
    for pattern in patterns:
        _check_pattern(pattern, path)
    keywords = tuple(keyword.strip() for keyword in _texts_under(match, "keywords", path, line))
    return Lesson(name, path, keywords, patterns, status.strip().lower(), front.body.strip())


def _texts_under(match: dict[str, Any], key: str, path: Path, line: int) -> list[str]:
    """The texts under one key of `match`, which holds one text or a list. Blank ones are left out."""
    value = front_matter.unless_null(match.get(key)) or []
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise InputError(f"`match.{key}` must be a list of texts", path, line)
    return [item for item in items if item.strip()]


def _check_pattern(pattern: str, path: Path) -> None:
    """Raise InputError for a pattern that is faulty, or so large that compiling it would hang."""
    # Compiling unrolls counted repeats such as `{9999}`, and has no timeout.
    repeats = 1
    for least in _COUNTED_REPEAT.findall(pattern):
        repeats *= max(1, int(least))
    if len(pattern) > MAX_PATTERN or repeats > MAX_REPEATS:
        raise InputError(f"the pattern {quoted(pattern)} is too large", path)
    try:
        regex.compile(pattern, regex.IGNORECASE)
    except (regex.error, RecursionError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"the pattern {quoted(pattern)} is not a regular expression: {error}", path) from None


def set_status(lesson: Lesson, status: str) -> None:
    """Change the file's `status`. Raises InputError if that cannot be done safely."""
    _rewrite(lesson, lambda source: _with_status(source, status), expected=lesson._replace(status=status))


def add_keywords(lesson: Lesson, keywords: list[str]) -> None:
    """Add to the file's `match.keywords`, in its own style. Raises InputError if that cannot be done safely."""
    expected = lesson._replace(keywords=(*lesson.keywords, *keywords))
    _rewrite(lesson, lambda source: _with_keywords(source, lesson.keywords, keywords), expected)


def _rewrite(lesson: Lesson, edit: Callable[[str], str], expected: Lesson) -> None:
    """Apply `edit` to the front matter, and write the file only if it then reads as `expected`."""
    refusal = InputError("its front matter cannot be edited safely; change it by hand", lesson.path)
    original = lesson.path.read_bytes()
    encoding = encoding_of(original)
    try:
        text = original.decode(encoding)
        edited = _with_front_matter_edited(text, edit)
        result = _parse_lesson(lesson.name, lesson.path, edited.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n"))
        data = edited.encode(encoding)
    except (yaml.YAMLError, ValueError):
        raise refusal from None
    keeps_other_bytes = text.encode(encoding) == original
    if not keeps_other_bytes or result._replace(body="") != expected._replace(body=""):
        raise refusal
    write_atomically(lesson.path, data)


def _with_front_matter_edited(text: str, edit: Callable[[str], str]) -> str:
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    text = text.removeprefix(mark)
    block = front_matter.BLOCK.match(text)
    if block is None:
        raise ValueError("there is no front matter")
    start, end = block.span("yaml")
    return mark + text[:start] + edit(block["yaml"]) + text[end:]


def _with_status(source: str, status: str) -> str:
    root = _mapping(yaml.compose(source, Loader=yaml.BaseLoader))
    node = _value_of(root, "status")
    if node is None:
        indent = " " * root.start_mark.column
        return f"{source}{indent}status: {status}{_line_end(source)}"
    start, end = node.start_mark.index, node.end_mark.index
    space = " " if start == end else ""  # an empty value lies right after its colon
    return source[:start] + space + status + source[end:]


def _with_keywords(source: str, old: tuple[str, ...], new: list[str]) -> str:
    root = _mapping(yaml.compose(source, Loader=yaml.BaseLoader))
    match = _mapping(_value_of(root, "match"))
    node = _value_of(match, "keywords")
    if isinstance(node, yaml.SequenceNode) and node.value:
        return _with_items_appended(source, node, new)

    whole_list = "[" + ", ".join(_yaml_text(keyword) for keyword in (*old, *new)) + "]"
    if node is not None:
        before = source[: node.start_mark.index].rstrip(" ")
        return f"{before} {whole_list}{source[node.end_mark.index :]}"
    first_key, _ = match.value[0]
    at = first_key.start_mark.index
    separator = ", " if match.flow_style else _line_end(source) + " " * first_key.start_mark.column
    return f"{source[:at]}keywords: {whole_list}{separator}{source[at:]}"


def _with_items_appended(source: str, sequence: yaml.SequenceNode, items: list[str]) -> str:
    at = sequence.value[-1].end_mark.index
    if sequence.flow_style:
        lead = ", "
    else:
        at = source.index(_line_end(source), at - 1)  # past any comment on the last item's line
        lead = _line_end(source) + " " * sequence.start_mark.column + "- "
    added = "".join(lead + _yaml_text(item) for item in items)
    return source[:at] + added + source[at:]


def _mapping(node: yaml.Node | None) -> yaml.MappingNode:
    if not isinstance(node, yaml.MappingNode) or not node.value:
        raise ValueError("there is no mapping to edit")
    return node


def _value_of(mapping: yaml.MappingNode, key: str) -> yaml.Node | None:
    """A key's value. Of a key that is written twice, YAML takes the last."""
    found: list[yaml.Node] = [value for name, value in mapping.value if str(name.value).lower() == key]
    return found[-1] if found else None


def _line_end(source: str) -> str:
    return "\r\n" if "\r\n" in source else "\n"


def _yaml_text(text: str) -> str:
    """Any text as a YAML scalar: a JSON string is one."""
    return json.dumps(text, ensure_ascii=False)
