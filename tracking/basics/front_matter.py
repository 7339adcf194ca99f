"""The YAML block at the top of a journal or a lesson.

PyYAML reads the block. It is found here, as faults and edits need its place in the file, which the libraries for front
matter do not give.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from effortgate.tracking.basics.errors import InputError

MAX_LENGTH = 100_000
MAX_NESTING = 100
BLOCK = re.compile(r"\A\s*---[ \t]*\r?\n(?P<yaml>(?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?=\r?\n|\Z)")

_NULLS = ("", "~", "null", "Null", "NULL")
_FIELD_LINE = re.compile(r"^(?P<key>[\w-]+):[ \t]+(?P<value>.*)$", re.MULTILINE)
_LEADING_TABS = re.compile(r"^\t+", re.MULTILINE)


class FrontMatter(NamedTuple):
    """A document's front matter, and what follows it."""

    fields: dict[str, Any]
    """Keys are in lower case, with `_` for `-`. A null is None, and any other scalar is text: `0012e345` and `no`
    are an id and a keyword, not a number and a boolean."""
    fault: InputError | None
    """Why the block is not valid YAML. `fields` then holds what each `key: value` line says on its own."""
    source: str
    """The block as it is written, or "" if there is none."""
    first_line: int
    body: str
    """The rest of the document, with empty lines in place of the block so that its line numbers hold."""

    def line_of(self, key: str) -> int:
        """The line on which a key is first written, or else the block's first line."""
        position = max(0, self.source.find(key))
        return self.first_line + self.source.count("\n", 0, position)


def parse(text: str, path: Path | None = None) -> FrontMatter:
    """Split a document into its front matter and its body. `path` is only for naming a fault."""
    block = BLOCK.match(text)
    if block is None:
        return FrontMatter(fields={}, fault=None, source="", first_line=1, body=text)
    source = block["yaml"]
    first_line = text.count("\n", 0, block.start("yaml")) + 1
    body = "\n" * block[0].count("\n") + text[block.end() :]

    fault = None
    try:
        written = _load(source)
    except InputError as error:
        fault = InputError(error.reason, path, first_line + (error.line or 0))
        written = _load_each_line(source)
    fields = {key.lower().replace("-", "_"): unless_null(value) for key, value in written.items()}
    return FrontMatter(fields, fault, source, first_line, body)


def unless_null(value: Any) -> Any:
    """A value of the front matter, or None if it is one of YAML's spellings of null."""
    return None if value in _NULLS else value


def _load(source: str) -> dict[str, Any]:
    """The mapping that some YAML holds. Raises InputError, with lines counted from 0."""
    if len(source) > MAX_LENGTH:
        raise InputError(f"its front matter is longer than {MAX_LENGTH:,} characters")
    # Editors indent with tabs and no-break spaces, which YAML does not allow.
    source = source.replace("\u00a0", " ")
    source = _LEADING_TABS.sub(lambda tabs: "  " * len(tabs[0]), source)
    try:
        _check_nesting(source)
        data = yaml.load(source, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"its front matter is not valid YAML: {cause}", line=mark.line if mark else 0) from None
    return data if isinstance(data, dict) else {}


def _load_each_line(source: str) -> dict[str, Any]:
    """Agents write lines such as `title: Fix: the parser`. Such a value is kept as text, and spoils no other line."""
    fields = {}
    for line in _FIELD_LINE.finditer(source, 0, MAX_LENGTH):
        try:
            fields.update(_load(line[0]))
        except InputError:
            fields[line["key"]] = line["value"].strip()
    return fields


def _check_nesting(source: str) -> None:
    """Loading is recursive, so refuse a depth that would overflow the stack."""
    depth = 0
    for event in yaml.parse(source, Loader=yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_NESTING:
            raise InputError(f"its front matter is nested more than {MAX_NESTING} deep")
