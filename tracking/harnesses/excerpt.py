"""Enough of a transcript for its user to recognise the session. It is shown, and never stored."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from effortgate.tracking.basics.json_lines import objects

_LONGEST = 240


class Words(NamedTuple):
    """What the user or the agent said in one row of the main conversation."""

    by_user: bool
    text: str


class Excerpt(NamedTuple):
    first_prompt: str
    last_reply: str | None


def no_words(row: dict[str, Any]) -> Words | None:
    return None


def text_of(content: object) -> str:
    """The text of a message's content, which is a text or a list of blocks."""
    if isinstance(content, list):
        texts = [block.get("text") for block in content if isinstance(block, dict)]
        return " ".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def excerpt_of(path: Path, words_in: Callable[[dict[str, Any]], Words | None]) -> Excerpt | None:
    first_prompt = last_reply = None
    for _, row in objects(path):
        words = words_in(row) if isinstance(row, dict) else None
        if words is None or not words.text.strip():
            continue
        if not words.by_user:
            last_reply = words.text
        elif first_prompt is None and not words.text.lstrip().startswith("<"):  # clients add notes in tags
            first_prompt = words.text
    if first_prompt is None:
        return None
    return Excerpt(_shortened(first_prompt), _shortened(last_reply) if last_reply else None)


def _shortened(text: str) -> str:
    line = " ".join(text[: 4 * _LONGEST].split())
    return line if len(line) <= _LONGEST else line[: _LONGEST - 1] + "…"
