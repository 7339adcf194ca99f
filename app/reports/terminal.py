"""Blocks as text for a terminal."""

import os
import shutil
import textwrap
from collections.abc import Iterable, Sequence

import click

from effortgate.reports.blocks import (
    Bars,
    Block,
    Bullets,
    Card,
    Caution,
    Code,
    Columns,
    CostChart,
    Facts,
    Finding,
    Fold,
    Grid,
    Headline,
    LooksChart,
    Only,
    Paragraph,
    Progress,
    Section,
    Table,
    Text,
    joined,
    spans,
    visible,
)

_COLOURS = {
    **dict.fromkeys(("conclusive", "better", "no worse", "ok", "helpful", "PROCEED"), "green"),
    **dict.fromkeys(("inconclusive", "observing", "not started", "probation", "FLAG"), "yellow"),
    **dict.fromkeys(("worse", "BROKEN", "harmful", "HALT"), "red"),
}
"""Of a table's cells that hold just these words."""
_NARROW_COLUMN = 13
"""A column of at most this many characters never wraps."""
_WIDEST_PARAGRAPH = 100
_LABEL_WIDTH = 10
_BAR_WIDTH = 24


def to_terminal(blocks: Iterable[Block]) -> str:
    """It may hold colours, which `click.echo` drops where the output is not a terminal."""
    return "\n".join(_lines(blocks)).removeprefix("\n")


def wants_colour() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def wrapped(text: Text, indent: str = "") -> str:
    """A paragraph that starts with `indent`, and hangs under its end."""
    return textwrap.fill(
        _plain(text),
        min(_width(), _WIDEST_PARAGRAPH),
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _lines(blocks: Iterable[Block]) -> list[str]:
    lines: list[str] = []
    under_finding = False
    for block in blocks:
        lines += _block(block, "  " if under_finding else "")
        under_finding = isinstance(block, Finding)
    return lines


def _block(block: Block, indent: str) -> list[str]:
    match block:
        case Headline(text, about):
            return [_bold(visible(text)), *([wrapped(about)] if about else [])]
        case Paragraph(text):
            return [wrapped(text)]
        case Caution(text):
            return [wrapped(text, "Warning".ljust(_LABEL_WIDTH))]
        case Code(lines):
            return [f"  {visible(line)}" for line in lines]
        case Bullets(items):
            return [wrapped(item, "  - ") for item in items]
        case Facts(rows):
            shown = [(visible(label), value) for label, value in rows if value]
            width = max([_LABEL_WIDTH, *(len(label) + 2 for label, _ in shown)])
            return [wrapped(value, indent + label.ljust(width)) for label, value in shown]
        case Table():
            return _table(block)
        case Bars():
            return _table(block.as_table())
        case Finding():
            return _finding(block)
        case Grid():
            return _lines(block.as_blocks())
        case Section(title, blocks) | Card(title, blocks) | Fold(title, blocks):
            return _section(title, blocks)
        case Columns(blocks):
            return _lines(blocks)
        case Only(forms, blocks):
            return _lines(blocks) if "terminal" in forms else []
        case CostChart() | LooksChart():
            return []


def _section(title: Text, blocks: Sequence[Block]) -> list[str]:
    """One empty line sets it off, also where it opens with a section of its own."""
    lines = _lines(blocks)
    if lines and not lines[0]:
        del lines[0]
    if title:
        lines.insert(0, _bold(wrapped(title)))
    return ["", *lines] if lines else []


def _finding(finding: Finding) -> list[str]:
    lines = [wrapped(joined(joined(finding.subject, finding.subject_detail, by=", "), finding.outcome, by=": "))]
    if isinstance(finding.picture, Progress):
        filled = _BAR_WIDTH * finding.picture.done // finding.picture.total
        lines.append(wrapped(finding.outcome_detail, f"  [{('#' * filled).ljust(_BAR_WIDTH, '.')}] "))
    elif finding.outcome_detail:
        lines.append(wrapped(finding.outcome_detail, "  "))
    return lines


def _table(table: Table) -> list[str]:
    """Aligned columns that fit the terminal. Numbers never wrap."""
    from rich import console, text
    from rich import table as rich_table

    grid = rich_table.Table(box=None, pad_edge=False, padding=(0, 1), header_style="dim")
    rows = [[_plain(cell) for cell in row] for row in table.rows]
    for index, header in enumerate(table.headers):
        is_numeric = header.startswith(">")
        grid.add_column(
            text.Text(visible(header.removeprefix(">"))),
            justify="right" if is_numeric else "left",
            no_wrap=is_numeric or all(len(row[index]) <= _NARROW_COLUMN for row in rows),
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(text.Text(cell, _COLOURS.get(cell, "")) for cell in row))
    screen = console.Console(width=_width(), color_system="auto" if wants_colour() else None)
    with screen.capture() as captured:
        screen.print(grid)
    return [line.rstrip() for line in captured.get().splitlines()]


def _plain(text: Text | int | float | None) -> str:
    return visible("".join(f"`{span.text}`" if span.style == "code" else span.text for span in spans(text)))


def _bold(text: str) -> str:
    return click.style(text, bold=True) if wants_colour() else text


def _width() -> int:
    return max(40, shutil.get_terminal_size((80, 24)).columns)
