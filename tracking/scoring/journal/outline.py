"""A Markdown document as the grader needs it: its top-level blocks and its prose, with line numbers."""

import re
import unicodedata
from itertools import count, takewhile
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

Kind = Literal["heading", "numbered", "bullet", "row", "prose"]

_parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_URL = re.compile(r"\b[a-z]{2,10}://\S+")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_MARKUP = re.compile(rf"{_COMMENT.pattern}|<(pre|code|script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.S | re.I)
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_CODE = "\ufffc"


class Block(NamedTuple):
    kind: Kind
    line: int
    text: str
    level: int = 0
    """A heading's level."""


class Outline(NamedTuple):
    blocks: list[Block]
    """Headings, list items, table rows and paragraphs, but nothing nested in them."""
    passages: list[tuple[int, str]]
    """All running text at any depth, without code and addresses, each with its first line."""


def outline(markdown: str) -> Outline:
    blocks: list[Block] = []
    passages: list[tuple[int, str]] = []
    tokens = _parser.parse(_TERMINAL_COLOUR.sub("", markdown).replace("\u00a0", " "))
    top = ""
    for index, token in enumerate(tokens):
        line = token.map[0] + 1 if token.map else 0
        top = token.type if token.level == 0 else top
        if token.type == "html_block":
            passages.append((line, _URL.sub(" ", _MARKUP.sub(lambda m: " " + "\n" * m[0].count("\n"), token.content))))
        if token.type == "table_open" and token.level == 0:
            passages += _table_passages(tokens, index)
        elif token.type == "inline":
            if top != "table_open":
                passages.append((line, _running_text(token)))
        elif token.type == "heading_open" and token.level == 0:
            text = _plain(tokens[index + 1])
            # A sentence with a rule straight under it is a heading to Markdown, but was not meant as one.
            sentence = token.markup == "-" and (text.endswith((".", "!")) or "\n" in text or len(text.split()) > 8)
            blocks.append(Block("prose" if sentence else "heading", line, text, int(token.tag[1])))
        elif token.type == "list_item_open" and token.level == 1 and top != "blockquote_open":
            kind: Kind = "numbered" if top == "ordered_list_open" else "bullet"
            blocks.append(Block(kind, line, next(iter(_texts(tokens, index)), "")))
        elif token.type == "tr_open" and top == "table_open" and tokens[index - 1].type != "thead_open":
            blocks.append(Block("row", line, " | ".join(text for text in _texts(tokens, index) if text)))
        elif token.level == 0 and token.type in ("paragraph_open", "blockquote_open"):
            blocks.append(Block("prose", line, " ".join(_texts(tokens, index))))
        elif token.level == 0 and token.content and _COMMENT.sub("", token.content).strip():
            blocks.append(Block("prose", line, token.content))
    return Outline(blocks, passages)


def _running_text(inline: Token) -> str:
    return _URL.sub(" ", _plain(inline, keep_code=False))


def _table_passages(tokens: list[Token], start: int) -> list[tuple[int, str]]:
    """A row reads as "Timeouts: none". So does a column whose cells all say the same."""
    rows: list[tuple[int, list[str]]] = []
    for token in takewhile(lambda token: token.type != "table_close", map(tokens.__getitem__, count(start))):
        if token.type == "tr_open":
            rows.append((token.map[0] + 1 if token.map else 0, []))
        elif token.type == "inline":
            rows[-1][1].append(_running_text(token))
    (line, head), *body = rows
    columns = zip(head, *(cells for _, cells in body), strict=False)
    titles = [(line, f"{title}: {cells[0]}" if len(set(cells)) == 1 else title) for title, *cells in columns]
    return titles + [(line, ": ".join(cells)) for line, cells in body]


def _texts(tokens: list[Token], start: int) -> list[str]:
    """The text of each paragraph or cell inside the element that opens at `start`."""
    texts = []
    for index in range(start + 1, len(tokens)):
        if tokens[index].level <= tokens[start].level:
            break
        if tokens[index].type == "inline":
            texts.append(" ".join(_plain(tokens[index]).split()))
    return texts


def _plain(inline: Token, keep_code: bool = True) -> str:
    parts = []
    for child in inline.children or ():
        if child.type == "code_inline":
            parts.append(child.content if keep_code else _CODE)
        elif child.type in ("softbreak", "hardbreak"):
            parts.append("\n")
        elif child.type == "text":
            parts.append(child.content)
    return "".join(parts)


def loose(heading: str) -> str:
    """A heading without its case, numbering, emoji, punctuation and bracketed remarks."""
    text = unicodedata.normalize("NFKC", re.sub(r"[ℹ™Ⓜ]", " ", heading[:500])).casefold()  # emoji that pass for letters
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"^[\W\d]+", "", without_remarks(text))))


def without_remarks(heading: str) -> str:
    text = heading[:500]
    for _ in range(3):  # brackets nest
        text = re.sub(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|(?<!\w):[a-z0-9_+-]+:", " ", text)
    return " ".join(text.split())
