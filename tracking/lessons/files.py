"""Lesson files: Markdown with `match.keywords`, `match.patterns` and `status` in the front matter."""

import codecs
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
_NULLS = ("null", "Null", "NULL", "~")


class Lesson(NamedTuple):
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
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() == ".md" and p.stem.lower() != "readme")
    stems = Counter(path.stem for path in paths)
    lessons, broken = [], []
    for path in paths:
        name = path.stem if stems[path.stem] == 1 else path.relative_to(folder).with_suffix("").as_posix()
        try:
            lessons.append(parse_lesson(name, path, read_text(path)))
        except InputError as error:
            broken.append(str(error))
    return lessons, broken


def parse_lesson(name: str, path: Path, text: str) -> Lesson:
    source, first_line, body = front_matter.split(text)
    if not source:
        raise InputError("has no front matter between two `---` lines", path)
    fields = {key: value for key, value in front_matter.parse(source, first_line, path).items() if value not in _NULLS}
    match, status = fields.get("match") or {}, fields.get("status") or "active"
    if not isinstance(match, dict) or not isinstance(status, str):
        raise InputError("`match` must hold `keywords` or `patterns`, and `status` must be a word", path, first_line)
    if not match and (astray := sorted({"keywords", "patterns"} & fields.keys())):
        raise InputError(f"`{astray[0]}` belongs under `match`", path, first_line)

    def strings(key: str) -> tuple[str, ...]:
        items = match.get(key) or []
        items = [] if items in _NULLS else [items] if isinstance(items, str) else items
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise InputError(f"`match.{key}` must be a list of texts", path, first_line)
        return tuple(item.strip("\n" if key == "patterns" else None) for item in items if item.strip())

    patterns = strings("patterns")
    for pattern in patterns:
        _check_pattern(pattern, path)
    return Lesson(name, path, strings("keywords"), patterns, status.strip().lower(), body.strip())


def _check_pattern(pattern: str, path: Path) -> None:
    repeats = 1
    for least in regex.findall(r"\{\s*(\d{1,12})", pattern):  # compiling unrolls counted repeats, and has no timeout
        repeats *= max(1, int(least))
    if len(pattern) > MAX_PATTERN or repeats > MAX_REPEATS:
        raise InputError(f"the pattern {quoted(pattern)} is too large", path)
    try:
        regex.compile(pattern, regex.IGNORECASE)
    except (regex.error, RecursionError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"the pattern {quoted(pattern)} is not a regular expression: {error}", path) from None


def set_status(lesson: Lesson, status: str) -> None:
    """Change the file's `status` and no other byte."""

    def edit(source: str, root: Any, newline: str) -> str:
        if node := _child(root, "status"):
            start, end = node.start_mark.index, node.end_mark.index
            return source[:start] + (status if end > start else f" {status}") + source[end:]
        return f"{source}{' ' * root.start_mark.column}status: {status}{newline}"

    _rewrite(lesson, edit, lesson._replace(status=status))


def add_keywords(lesson: Lesson, keywords: list[str]) -> None:
    """Add to the file's `match.keywords`, in the style that it is written in."""
    texts = [json.dumps(keyword, ensure_ascii=False) for keyword in keywords]

    def edit(source: str, root: Any, newline: str) -> str:
        match = _child(root, "match")
        node = _child(match, "keywords")
        if isinstance(node, yaml.SequenceNode) and node.value:
            at = node.value[-1].end_mark.index
            if node.flow_style:
                return source[:at] + "".join(f", {text}" for text in texts) + source[at:]
            at = source.index(newline, at - 1)
            indent = " " * node.start_mark.column
            return source[:at] + "".join(f"{newline}{indent}- {text}" for text in texts) + source[at:]
        listed = ", ".join([*(json.dumps(old, ensure_ascii=False) for old in lesson.keywords), *texts])
        if node is not None:
            return f"{source[: node.start_mark.index].rstrip(' ')} [{listed}]{source[node.end_mark.index :]}"
        at = match.value[0][0].start_mark.index
        between = ", " if match.flow_style else newline + " " * match.value[0][0].start_mark.column
        return f"{source[:at]}keywords: [{listed}]{between}{source[at:]}"

    _rewrite(lesson, edit, lesson._replace(keywords=(*lesson.keywords, *keywords)))


def _child(mapping: Any, key: str) -> Any:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else []
    return next((value for name, value in reversed(pairs) if str(name.value).lower() == key), None)


def _rewrite(lesson: Lesson, edit: Callable[[str, Any, str], str], expected: Lesson) -> None:
    """Edit the front matter in place, and write it only if it then reads as intended."""
    data, encoding = lesson.path.read_bytes(), encoding_of(lesson.path).removesuffix("-sig")
    if encoding == "utf-16":  # name the byte order, so that it and the mark are kept
        encoding = "utf-16-le" if data.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
    try:
        text = data.decode(encoding)
        mark, text = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
        block = front_matter.BLOCK.match(text)
        source = block["yaml"] if block else ""
        changed = edit(source, yaml.compose(source, Loader=yaml.BaseLoader), "\r\n" if "\r\n" in source else "\n")
        text = text.replace(source, changed, 1)
        result = parse_lesson(lesson.name, lesson.path, text.replace("\r\n", "\n"))
        data = (mark + text).encode(encoding)
    except (yaml.YAMLError, ValueError, AttributeError, LookupError):
        result = None
    if result is None or result._replace(body="") != expected._replace(body=""):
        raise InputError("its front matter cannot be edited safely; change it by hand", lesson.path)
    write_atomically(lesson.path, data)
