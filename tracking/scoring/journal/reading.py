"""Reading a journal: its outline, and what its front matter says about the session."""

from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics import front_matter, values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.front_matter import FrontMatter
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.scoring.journal.outline import Outline, outline


class Journal(NamedTuple):
    """The Markdown file in which an agent describes its session."""

    outline: Outline
    session_id: str | None = None
    harness: str | None = None
    category: str | None = None
    blocked_rate: float | None = None
    fingerprint: str = ""
    """Tells this text from another that is later written to the same path."""


def read_journal(path: Path) -> Journal:
    """Raises InputError if the file cannot be read, or its front matter states a value that cannot be used."""
    return parse_journal(read_text(path), path)


def parse_journal(text: str, path: Path | None = None) -> Journal:
    """A journal from its text. Front matter that is not valid YAML still counts, line by line."""
    front = front_matter.parse(text, path)
    # A block without fields is no front matter, but two rules with Markdown between them.
    body = front.body if front.fields else text
    return Journal(
        outline=outline(body),
        session_id=_name(front, "session_id", path) or _name(front, "session", path),
        harness=_name(front, "harness", path),
        category=_name(front, "category", path),
        blocked_rate=_share(front, "blocked_rate", path),
        fingerprint=digest(ascii(text)),
    )


def _name(front: FrontMatter, key: str, path: Path | None) -> str | None:
    stated = front.fields.get(key)
    if not isinstance(stated, str):
        return None
    try:
        return values.text(stated, key)
    except InputError as error:
        raise InputError(error.reason, path, front.line_of(key)) from None


def _share(front: FrontMatter, key: str, path: Path | None) -> float | None:
    """A share written as `0.25`, `0,25` or `25%`."""
    stated = front.fields.get(key)
    if not isinstance(stated, str):
        return None
    try:
        number = values.number(stated.replace(",", ".").removesuffix("%"), key)
        return values.share(number / 100 if stated.endswith("%") else number, key)
    except InputError as error:
        raise InputError(error.reason, path, front.line_of(key)) from None
