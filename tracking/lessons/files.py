"""Lesson files: Markdown with `match.keywords`, `match.patterns` and `status` in the front matter."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import regex

from effortgate.tracking.basics import front_matter
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.text_files import read_text

MAX_PATTERN = 2000
MAX_REPEATS = 100_000
_COUNTED_REPEAT = regex.compile(r"\{\s*(\d{1,12})")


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
            lessons.append(parse_lesson(name, path, read_text(path)))
        except InputError as error:
            skipped.append(str(error))
    return lessons, skipped


def _is_lesson_file(path: Path) -> bool:
    return path.suffix.lower() == ".md" and path.stem.lower() != "readme"


def parse_lesson(name: str, path: Path, text: str) -> Lesson:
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
