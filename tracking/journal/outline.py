"""A Markdown document as the grader needs it: its top-level blocks, its sections and its prose, with line numbers."""

import gc
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

Kind = Literal["heading", "numbered", "bullet", "row", "prose"]
MAX_HEADING_LENGTH = 500
"""Only so much of a heading is compared."""
MAX_WORDS_OVER_A_RULE = 8
MAX_BRACKET_DEPTH = 3

# Inline markup is parsed by `_text_of`, and only where there is some: most of the parser's time would go on it.
_parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(["inline", "text_join"])
_INLINE_MARKUP = re.compile(r"[\n\\`*_~\[<&]")
_URL = re.compile(r"\b[a-z]{2,10}://\S+")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_HTML = re.compile(rf"{_COMMENT.pattern}|<(pre|code|script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.S | re.I)
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_IN_PLACE_OF_CODE = "\ufffc"
_REMARK = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|(?<!\w):[a-z0-9_+-]+:")
_EMOJI_THAT_PASS_FOR_LETTERS = re.compile(r"[ℹ™Ⓜ]")
_NUMBERING = re.compile(r"^[\W\d]+")
_WORD = re.compile(r"[^\W_]+")


class Block(NamedTuple):
    """A heading, a list item, a table row or a paragraph."""

    kind: Kind
    line: int
    text: str
    level: int = 0
    """A heading's level."""
    name: str | None = None
    """A heading's text, as `loose` gives it."""


class Passage(NamedTuple):
    """A stretch of running text, without code and addresses."""

    line: int
    text: str


class Outline(NamedTuple):
    """What the grader reads of a document."""

    blocks: list[Block]
    """The top-level blocks, without anything that is nested in them."""
    passages: list[Passage]
    """All running text, at any depth."""


@dataclass
class Section:
    """What stands under one heading."""

    start: int
    """The heading's line."""
    level: int
    end: float = math.inf
    """The first line that is no longer part of it."""
    blocks: list[Block] = field(default_factory=list)


class _Text(NamedTuple):
    """A paragraph's or a cell's text, without its markup."""

    plain: str
    running: str
    """Without code and addresses too."""


class _Element(NamedTuple):
    """A top-level element, such as a whole list."""

    tokens: list[Token]
    texts: dict[int, _Text]
    """The text of each inline token, by its position in `tokens`."""


def outline(markdown: str) -> Outline:
    """Parse a document."""
    markdown = _TERMINAL_COLOUR.sub("", markdown).replace("\u00a0", " ")
    blocks: list[Block] = []
    passages: list[Passage] = []
    with cycle_collection_paused():
        for element in _elements(markdown):
            blocks += _blocks_of(element)
            if element.tokens[0].type == "table_open":
                passages += _table_passages(element)
            else:
                passages += _passages_of(element)
    return Outline(blocks, passages)


def sections_under(blocks: list[Block], headings: Iterable[str], other_headings: Iterable[str] = ()) -> list[Section]:
    """Each section under one of `headings`. It ends at a heading of its own level, or at any of the given ones."""
    wanted = {loose(heading) for heading in headings} - {""}
    known = wanted | {loose(heading) for heading in other_headings}
    sections: list[Section] = []
    current = None
    for block in blocks:
        if current and block.kind == "heading":
            is_nested = block.level > current.level
            if is_nested and block.name in wanted:
                sections.pop()  # the outer heading was a title that repeats the section's name
            if not is_nested or block.name in known:
                current.end = block.line
                current = None
        if block.name in wanted:
            current = Section(block.line, block.level)
            sections.append(current)
        elif current:
            current.blocks.append(block)
    return sections


def loose(heading: str) -> str:
    """A heading without its case, numbering, emoji, punctuation and bracketed remarks, for comparing."""
    text = _EMOJI_THAT_PASS_FOR_LETTERS.sub(" ", heading[:MAX_HEADING_LENGTH])
    text = unicodedata.normalize("NFKC", text).casefold()
    text = _NUMBERING.sub("", without_remarks(text))
    return " ".join(_WORD.findall(text))


def without_remarks(heading: str) -> str:
    """A heading without what stands in brackets, and without emoji codes such as `:tada:`."""
    text = heading[:MAX_HEADING_LENGTH]
    for _ in range(MAX_BRACKET_DEPTH):
        text = _REMARK.sub(" ", text)
    return " ".join(text.split())


@contextmanager
def cycle_collection_paused() -> Iterator[None]:
    """A large journal has a million tokens, and searching them again and again takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _elements(markdown: str) -> Iterator[_Element]:
    links: dict[str, Any] = {}  # the parser keeps the document's link definitions here
    element = _Element([], {})
    for token in _parser.parse(markdown, links):
        if token.type == "inline":
            element.texts[len(element.tokens)] = _text_of(token.content, links)
        element.tokens.append(token)
        opens_something = token.nesting == 1
        if token.level == 0 and not opens_something:
            yield element
            element = _Element([], {})


def _text_of(source: str, links: dict[str, Any]) -> _Text:
    if not _INLINE_MARKUP.search(source):
        return _Text(source, _without_addresses(source))
    plain, running = [], []
    for token in _parser.inline.parse(source, _parser, links, []):
        if token.type in ("text", "text_special"):
            plain.append(token.content)
            running.append(token.content)
        elif token.type in ("softbreak", "hardbreak"):
            plain.append("\n")
            running.append("\n")
        elif token.type == "code_inline":
            plain.append(token.content)
            running.append(_IN_PLACE_OF_CODE)
    return _Text("".join(plain), _without_addresses("".join(running)))


def _without_addresses(text: str) -> str:
    return _URL.sub(" ", text) if "://" in text else text


def _line_of(token: Token) -> int:
    return token.map[0] + 1 if token.map else 0


def _one_line(text: _Text) -> str:
    return " ".join(text.plain.split())


def _blocks_of(element: _Element) -> list[Block]:
    opening = element.tokens[0]
    line = _line_of(opening)
    if opening.type == "heading_open":
        return [_heading(opening, element.texts[1].plain)]
    if opening.type == "ordered_list_open":
        return _list_items(element, "numbered")
    if opening.type == "bullet_list_open":
        return _list_items(element, "bullet")
    if opening.type == "table_open":
        _, *rows = _table_rows(element)
        return [Block("row", line, " | ".join(filter(None, map(_one_line, cells)))) for line, cells in rows]
    if opening.type in ("paragraph_open", "blockquote_open"):
        return [Block("prose", line, " ".join(map(_one_line, element.texts.values())))]
    is_code_or_html = bool(_COMMENT.sub("", opening.content).strip())
    return [Block("prose", line, opening.content)] if is_code_or_html else []


def _heading(opening: Token, text: str) -> Block:
    level = int(opening.tag.removeprefix("h"))
    # A sentence with a rule straight under it is a heading to Markdown, but was not meant as one.
    is_sentence = text.endswith((".", "!")) or "\n" in text or len(text.split()) > MAX_WORDS_OVER_A_RULE
    if opening.markup == "-" and is_sentence:
        return Block("prose", _line_of(opening), text, level)
    return Block("heading", _line_of(opening), text, level, name=loose(text))


def _list_items(element: _Element, kind: Kind) -> list[Block]:
    """Each of a list's own items, with the text of its first paragraph."""
    return [
        Block(kind, line, _one_line(texts[0]) if texts else "")
        for line, texts in _texts_by_part(element, "list_item_open", level=1)
    ]


def _table_rows(element: _Element) -> list[tuple[int, list[_Text]]]:
    """Each row's line and cells, the header first."""
    return _texts_by_part(element, "tr_open", level=2)


def _texts_by_part(element: _Element, opening_type: str, level: int) -> list[tuple[int, list[_Text]]]:
    """Split an element at each token of one type and level, and give each part's line and texts."""
    parts: list[tuple[int, list[_Text]]] = []
    texts: list[_Text] = []
    for position, token in enumerate(element.tokens):
        if token.type == opening_type and token.level == level:
            texts = []
            parts.append((_line_of(token), texts))
        elif token.type == "inline":
            texts.append(element.texts[position])
    return parts


def _passages_of(element: _Element) -> Iterator[Passage]:
    for position, token in enumerate(element.tokens):
        if token.type == "inline":
            yield Passage(_line_of(token), element.texts[position].running)
        elif token.type == "html_block":
            text = _HTML.sub(lambda markup: " " + "\n" * markup[0].count("\n"), token.content)
            yield Passage(_line_of(token), _without_addresses(text))


def _table_passages(element: _Element) -> Iterator[Passage]:
    """A row reads as "Timeouts: none". So does a column whose cells all say the same."""
    (header_line, titles), *rows = _table_rows(element)
    for column, title in enumerate(titles):
        answers = {cells[column].running for _, cells in rows}
        if len(answers) == 1:
            yield Passage(header_line, f"{title.running}: {answers.pop()}")
        else:
            yield Passage(header_line, title.running)
    for line, cells in rows:
        yield Passage(line, ": ".join(cell.running for cell in cells))
