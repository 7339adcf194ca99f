"""Editing a lesson's front matter in place, so that no other byte of its file changes."""

import json
from collections.abc import Callable

import yaml
from bs4 import UnicodeDammit

from effortgate.tracking.basics import front_matter
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.lessons.files import Lesson, parse_lesson

BYTE_ORDER_MARK = "\ufeff"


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
    encoding = UnicodeDammit(original, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"
    try:
        text = original.decode(encoding)
        edited = _with_front_matter_edited(text, edit)
        result = parse_lesson(lesson.name, lesson.path, edited.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n"))
        data = edited.encode(encoding)
    except (yaml.YAMLError, ValueError):
        raise refusal from None
    keeps_other_bytes = text.encode(encoding) == original
    if not keeps_other_bytes or result._replace(body="") != expected._replace(body=""):
        raise refusal
    write_atomically(lesson.path, data)


def _with_front_matter_edited(text: str, edit: Callable[[str], str]) -> str:
    mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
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
