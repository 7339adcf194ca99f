"""Enough of a transcript for its user to recognise the session. It is shown, and never stored."""

from collections.abc import Iterable
from typing import NamedTuple

from effortgate.tracking.harnesses.harness import Words

_LONGEST = 240


class Excerpt(NamedTuple):
    first_prompt: str
    last_reply: str | None


def excerpt_of(conversation: Iterable[Words]) -> Excerpt | None:
    first_prompt = last_reply = None
    for words in conversation:
        text = _text_of(words.content)
        if not text.strip():
            continue
        if not words.by_user:
            last_reply = text
        elif first_prompt is None and not text.lstrip().startswith("<"):  # harnesses add notes in tags
            first_prompt = text
    if first_prompt is None:
        return None
    return Excerpt(_shortened(first_prompt), _shortened(last_reply) if last_reply else None)


def _text_of(content: object) -> str:
    """The text of a message's content, which is a text or a list of blocks."""
    if isinstance(content, list):
        texts = [block.get("text") for block in content if isinstance(block, dict)]
        return " ".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def _shortened(text: str) -> str:
    line = " ".join(text[: 4 * _LONGEST].split())
    return line if len(line) <= _LONGEST else line[: _LONGEST - 1] + "…"
