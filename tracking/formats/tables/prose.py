"""Telling a column of prompts or replies, which must not be stored, from a column of labels."""

import re
from collections.abc import Iterable

from effortgate.tracking.formats.tables.grid import Cell, Nested

WORDS = 8
WORDS_UNDER_A_TELLING_NAME = 3
_TELLING_NAME = re.compile(
    r"(?:prompt|question|instruction|statement|problem|query|input|output|response|reply|completion|answer|message"
    r"|content|text|reasoning|patch)s?$",
    re.I,
)
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]{1,2}|[^\s\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]+")
"""In scripts that put no spaces between words, two characters count as one."""
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')
_LOOKED_AT = 2000


def is_prose(header: str, cells: Iterable[Cell]) -> bool:
    """Whether any cell of a column reads like a sentence."""
    enough = WORDS_UNDER_A_TELLING_NAME if _TELLING_NAME.search(header) else WORDS
    for cell in cells:
        if not isinstance(cell, str) or (cell.isascii() and " " not in cell and "\n" not in cell):
            continue
        texts = _JSON_TEXT.findall(cell) if isinstance(cell, Nested) else [cell]
        if any(len(_WORD.findall(text[:_LOOKED_AT])) >= enough for text in texts):
            return True
    return False
