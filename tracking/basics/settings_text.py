"""A client's own settings, in JSON or TOML, edited one key at a time so that every other byte stays as it was."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.text_files import unreadable, write_atomically

Key = tuple[str, ...]
"""The names that lead to a value, from the outermost in."""

UNTOUCHED = "so it was left as it is"
_BYTE_ORDER_MARK = "\ufeff"
_BETWEEN_TOKENS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class Spacing(NamedTuple):
    """Where a text has white space. It holds nothing else of the text."""

    of: str
    """A digest of the other characters."""
    gaps: dict[int, str]
    """By how many of those come before."""


class SettingsText:
    """A file that need not exist. Raises InputError for one that could not be rewritten faithfully."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_toml = path.suffix == ".toml"
        text = _read_strictly(path)
        self._mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
        self._line_end = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        self.text = text.removeprefix(self._mark).replace(self._line_end, "\n")
        self.content = self._parsed()

    def value(self, *key: str) -> Any:
        """None where it is not set."""
        found = self.content
        for name in key:
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def source(self, key: Key) -> str | None:
        """A value as the file spells it."""
        if self.value(*key) is None:
            return None
        if self._is_toml:
            import tomlkit

            return str(tomlkit.item(_table_at(tomlkit.parse(self.text), key[:-1])[key[-1]]).as_string())
        member = _Object.at(self.text, key[:-1]).named(key[-1])
        assert member is not None
        return self.text[member.value_start : member.end]

    def spelt(self, value: str) -> str:
        """The source of a text. JSON's escapes are TOML's too."""
        return json.dumps(value, ensure_ascii=False)

    def put(self, key: Key, source: str | None) -> None:
        """Set a value, given as the file is to spell it, or with None remove it."""
        if source is None and self.value(*key) is None:
            return
        for depth in range(len(key)):
            holder = self.value(*key[:depth])
            if not isinstance(holder, dict) and (holder is not None or not depth):
                what = ".".join(key[:depth]) or "the whole file"
                raise InputError(f"cannot hold {'.'.join(key)}, as {what} is no group of keys, {UNTOUCHED}", self.path)
        edit = _toml_with if self._is_toml else _json_with
        self.text = edit(self.text, key, source)
        self.content = self._parsed()

    @property
    def spacing(self) -> Spacing:
        gaps = re.split(r"\S", self.text)
        return Spacing(digest(re.findall(r"\S", self.text)), {at: gap for at, gap in enumerate(gaps) if gap})

    def respace(self, spacing: Spacing) -> None:
        """An edit and its reverse can leave blank lines. This does nothing if the text differs in more than that."""
        if self.spacing.of == spacing.of:
            characters = [*re.findall(r"\S", self.text), ""]
            self.text = "".join(spacing.gaps.get(at, "") + character for at, character in enumerate(characters))

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, (self._mark + self.text.replace("\n", self._line_end)).encode())

    def _parsed(self) -> Any:
        try:
            if self._is_toml:
                return tomllib.loads(self.text)
            return json.loads(self.text) if self.text.strip() else {}
        except json.JSONDecodeError as error:
            raise InputError(f"is not valid JSON ({error.msg}), {UNTOUCHED}", self.path, error.lineno) from None
        except (ValueError, RecursionError) as error:
            language = "TOML" if self._is_toml else "JSON"
            raise InputError(f"is not valid {language} ({error}), {UNTOUCHED}", self.path) from None


def value_in(path: Path, *key: str) -> Any:
    """None where it is not set, or the file is one that its client could not read either."""
    try:
        return SettingsText(path).value(*key)
    except InputError:
        return None


def _read_strictly(path: Path) -> str:
    """Guessing at an encoding would garble what the user wrote when the file is written back."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise unreadable(error, path) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"is not valid UTF-8, {UNTOUCHED}; save it as UTF-8", path, line) from None


def _toml_with(text: str, key: Key, source: str | None) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    table = _table_at(document, key[:-1])
    if source is None:
        del table[key[-1]]
    else:
        table[key[-1]] = tomlkit.value(source)
    return document.as_string()


def _table_at(document: Any, key: Key) -> Any:
    for name in key:
        document = document.setdefault(name, {})
    return document


class _Member(NamedTuple):
    name: str
    start: int
    value_start: int
    end: int


class _Object(NamedTuple):
    """Where an object and its members lie in valid JSON. The libraries that write JSON lay all of it out anew."""

    start: int
    members: list[_Member]
    end: int

    @classmethod
    def at(cls, text: str, key: Key) -> "_Object":
        found = cls._starting(text, text.index("{"))
        for name in key:
            member = found.named(name)
            assert member is not None
            found = cls._starting(text, member.value_start)
        return found

    @classmethod
    def _starting(cls, text: str, start: int) -> "_Object":
        members = []
        position = _next_token(text, start + 1)
        while text[position] != "}":
            name, after_name = _DECODER.raw_decode(text, position)
            value_start = _next_token(text, after_name)
            _, end = _DECODER.raw_decode(text, value_start)
            members.append(_Member(name, position, value_start, end))
            position = _next_token(text, end)
        return cls(start, members, position + 1)

    def named(self, name: str) -> _Member | None:
        """Of two with one name, the last counts."""
        return next((member for member in reversed(self.members) if member.name == name), None)


def _next_token(text: str, position: int) -> int:
    between = _BETWEEN_TOKENS.match(text, position)
    return between.end() if between else position


def _json_with(text: str, key: Key, source: str | None) -> str:
    text = text if text.strip() else "{}\n"
    for depth in range(1, len(key)):
        member = _Object.at(text, key[: depth - 1]).named(key[depth - 1])
        if member is None or text[member.value_start] != "{":
            text = _json_with(text, key[:depth], "{}")
    holder = _Object.at(text, key[:-1])
    member = holder.named(key[-1])
    if source is None:
        return _without(text, holder, member) if member else text
    if member:
        return text[: member.value_start] + source + text[member.end :]
    return _with_added(text, holder, f"{json.dumps(key[-1], ensure_ascii=False)}: {source}")


def _with_added(text: str, holder: _Object, member: str) -> str:
    """It goes last, and is laid out like the member before it."""
    if holder.members:
        last = holder.members[-1]
        gap = text[len(text[: last.start].rstrip()) : last.start]
        return f"{text[: last.end]},{gap or ' '}{member}{text[last.end :]}"
    first_indent = re.search(r"\n([ \t]+)", text)
    if first_indent or text[: holder.start].strip() == "":
        line = text[: holder.start].rpartition("\n")[2]
        indent = line[: len(line) - len(line.lstrip())]
        member = f"\n{indent}{first_indent[1] if first_indent else '  '}{member}\n{indent}"
    return f"{text[: holder.start]}{{{member}}}{text[holder.end :]}"


def _without(text: str, holder: _Object, member: _Member) -> str:
    members = holder.members
    if len(members) == 1:
        return f"{text[: holder.start]}{{}}{text[holder.end :]}"
    if index := members.index(member):
        return text[: members[index - 1].end] + text[member.end :]
    return text[: member.start] + text[members[1].start :]
