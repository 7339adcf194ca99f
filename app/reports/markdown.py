"""A page as Markdown, as for a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from effortgate.reports.blocks import (
    Bars,
    Block,
    Bullets,
    Card,
    Caution,
    Code,
    Columns,
    Facts,
    Finding,
    Fold,
    Grid,
    Headline,
    Only,
    Page,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
    joined,
    spans,
    visible,
)

_MARKUP = re.compile(r"[\\`*_\[\]|~#$!]|(?<=www)\.|:(?=//|[\w+-]+:)|^[-+=](?!\d)|(?<=\d)[.)](?= )")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@|@(?=[\w-]*\.\w)")
"""A zero-width space after it keeps a pull request from notifying anyone. `model@medium` is safe, and stays whole."""
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def to_markdown(page: Page) -> str:
    headline, *rest = _paragraphs(page.blocks, level=3)
    return "\n\n".join([headline, *(["**Simulated data**"] if page.simulated else []), *rest]) + "\n"


def _paragraphs(blocks: Iterable[Block], level: int) -> Iterator[str]:
    for block in blocks:
        yield from filter(None, _block(block, level))


def _block(block: Block, level: int) -> Iterable[str]:
    match block:
        case Headline(text, about):
            return [f"## {_text(text)}", _text(about)]
        case Paragraph(text):
            return [_text(text)]
        case Caution(text):
            return [f"> {_text(text)}"]
        case Code(lines):
            return [_fenced(lines)]
        case Bullets(items):
            return ["\n".join(f"- {_text(item)}" for item in items)]
        case Facts(rows):
            return ["\n".join(f"- {_text(label)}: {_text(value)}" for label, value in rows if value)]
        case Table():
            return [_table(block)]
        case Bars():
            return [_table(block.as_table())]
        case Finding(subject, _, outcome, subject_detail, outcome_detail):
            what = joined(subject, subject_detail, by=", ")
            return [_text(joined(what, joined(outcome, outcome_detail, by="; "), by=": "))]
        case Grid():
            return _paragraphs(block.as_blocks(), level)
        case Section(title, blocks) | Card(title, blocks) | Fold(title, blocks) if title:
            return [f"{'#' * level} {_text(title)}", *_paragraphs(blocks, level + 1)]
        case Section(_, blocks) | Card(_, blocks) | Columns(blocks):
            return _paragraphs(blocks, level)
        case Only(forms, blocks) if "markdown" in forms:
            return _paragraphs(blocks, level)
    return []


def _fenced(lines: Sequence[str]) -> str:
    """The fence is longer than any run of backticks inside it."""
    code = "\n".join(map(visible, lines))
    fence = "``" + max(re.findall("`+", code), key=len, default="`")
    return f"{fence}\n{code}\n{fence}"


def _table(table: Table) -> str:
    def row(cells: Iterable[Text | int | float | None]) -> str:
        return f"| {' | '.join(_text(cell, in_table=True) for cell in cells)} |"

    rule = "".join("--:|" if header.startswith(">") else "---|" for header in table.headers)
    return "\n".join([row(header.removeprefix(">") for header in table.headers), f"|{rule}", *map(row, table.rows)])


def _text(text: Text | int | float | None, in_table: bool = False) -> str:
    """Text that Markdown shows as it is, with no emphasis, link, HTML or mention but ours."""
    return "".join([_span(span, in_table) for span in spans(text)])


@lru_cache(maxsize=4096)
def _span(span: Span, in_table: bool) -> str:
    words = visible(span.text)
    if span.style == "code" and "`" not in words and not in_table:  # where a bar would end the cell
        return f"`{words}`"
    words = _MENTION.sub("@&#8203;", _MARKUP.sub(r"\\\g<0>", words).translate(_ENTITIES))
    return f"**{words}**" if span.style in ("strong", "badge") else words
