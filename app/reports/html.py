"""A page as one HTML file, which has no script and fetches nothing."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from html import escape
from itertools import groupby
from pathlib import Path

from effortgate.reports import charts
from effortgate.reports.blocks import (
    MAIN_VIEW,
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
    Interval,
    LooksChart,
    Only,
    Page,
    Paragraph,
    Progress,
    Section,
    Span,
    Square,
    Table,
    Text,
    View,
    spans,
    visible,
)

_LONGEST_WHOLE_WORD = 24
"""A longer word may not fit on a phone, and then has to break."""
_FRAGILE_WORD = re.compile(rf"(?<!\S)(?:\S{{{_LONGEST_WHOLE_WORD + 1},}}|[^\s-]*-\S+)")
_PHONE_COLUMNS = 46
"""A table that needs more characters than this has its rows stacked on a phone."""
_TASKS_IN_A_ROW = 20
_TAGS = {"": "span", "strong": "b", "quiet": "span", "code": "code", "badge": "span"}


def to_html(page: Page) -> str:
    writer = _Writer(has_links=not page.framed)
    badge = '<span class="badge warn">Simulated data</span>' if page.simulated else ""
    links = "".join(writer.text(link) for link in page.links if link.link)
    views = [] if page.framed else page.views
    folds = [Fold(f"Only {view.name}", view.blocks) for view in page.views if page.framed]
    # The page's own blocks come last, so that the style sheet can hide them when the address names a view.
    articles = [
        *(_article(view.anchor, f"narrowed v{n}", writer.blocks(view.blocks)) for n, view in enumerate(views, 1)),
        _article(MAIN_VIEW, "", writer.blocks(page.blocks)),
    ]
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{_escaped(page.title)}</title>
<style>
{_style_sheet()}{_mark_of_the_open_view(views)}</style>
</head>
<body class="effortgate">
<header><b>effortgate</b>{badge}<span class="links">{links}</span></header>
<div class="frame">
<main>
{"".join(articles)}{writer.blocks(folds)}</main>
{_menu(views)}</div>
</body>
</html>
"""


def to_fragment(page: Page) -> str:
    """For a notebook. Its styles touch nothing around it."""
    # The last two classes keep a notebook from reading the text between dollar signs as mathematics.
    body = _Writer(has_links=False).blocks(page.blocks)
    return f'<div class="effortgate tex2jax_ignore mathjax_ignore"><style>\n{_style_sheet()}</style>\n{body}</div>\n'


@cache
def _style_sheet() -> str:
    return Path(__file__).with_name("style.css").read_text(encoding="utf-8")


def _article(anchor: str, classes: str, content: str) -> str:
    return f'<article id="{_escaped(anchor)}" class="view {classes}" tabindex="-1">\n{content}</article>\n'


def _menu(views: Sequence[View]) -> str:
    if not views:
        return ""
    groups = [f'<div><a class="to0" href="#{MAIN_VIEW}">All work</a></div>']
    for group, members in groupby(enumerate(views, 1), key=lambda numbered: numbered[1].group):
        links = (f'<a class="to{n}" href="#{_escaped(view.anchor)}">{_words(view.name)}</a>\n' for n, view in members)
        title = f"<h2>{_escaped(group)}</h2>\n" if group else ""
        groups.append(f"<div>{title}{''.join(links)}</div>")
    return f'<nav aria-label="Narrow the page">{"".join(groups)}</nav>\n'


def _mark_of_the_open_view(views: Sequence[View]) -> str:
    selectors = "".join(f"body:has(.v{n}:target) nav a.to{n},\n" for n in range(1, len(views) + 1))
    rule = "{ background: var(--tint); color: var(--accent); font-weight: 600; }"
    return f"{selectors}body:not(:has(.narrowed:target)) nav a.to0 {rule}\n" if views else ""


class _Writer:
    def __init__(self, has_links: bool) -> None:
        self._has_links = has_links

    def blocks(self, blocks: Iterable[Block], level: int = 2) -> str:
        return "".join(f"{html}\n" for block in blocks if (html := self._block(block, level)))

    def text(self, text: Text | int | float | None) -> str:
        return "".join([_span(span, self._has_links) for span in spans(text)])

    def _block(self, block: Block, level: int) -> str:
        match block:
            case Headline(text, about):
                return f'<p class="about">{self.text(about)}</p>\n<h1>{self.text(text)}</h1>'
            case Paragraph(text, style):
                return f"<p{_classes(style)}>{self.text(text)}</p>"
            case Caution(text):
                return f'<p class="caution">{self.text(text)}</p>'
            case Code(lines):
                return "<pre><code>" + "\n".join(map(_words, lines)) + "</code></pre>"
            case Bullets(items):
                return "<ul>" + "".join(f"<li>{self.text(item)}</li>\n" for item in items) + "</ul>"
            case Facts(rows):
                facts = [f"<div><dt>{_words(label)}</dt> <dd>{self.text(v)}</dd></div>\n" for label, v in rows if v]
                return f"<dl>{''.join(facts)}</dl>" if facts else ""
            case Table():
                return self._table(block)
            case Bars():
                return self._bars(block)
            case Finding():
                return self._finding(block)
            case CostChart():
                return charts.cost_chart(block, self._has_links)
            case LooksChart():
                return charts.looks_chart(block)
            case Grid():
                return self._grid(block)
            case Section(title, blocks, name):
                return f"<section{_classes(name)}>{self._titled(title, blocks, level)}</section>"
            case Card(title, blocks, tone):
                return f"<div{_classes('card', tone)}>{self._titled(title, blocks, level)}</div>"
            case Columns(blocks, name):
                return f"<div{_classes('columns', name)}>\n{self.blocks(blocks, level)}</div>"
            case Fold(title, blocks, is_open):
                content = f"<summary>{self.text(title)}</summary>\n{self.blocks(blocks, level)}"
                return f"<details{' open' if is_open else ''}>{content}</details>"
            case Only(forms, blocks):
                return self.blocks(blocks, level) if "html" in forms else ""

    def _titled(self, title: Text, blocks: Sequence[Block], level: int) -> str:
        if not title:
            return self.blocks(blocks, level)
        return f"<h{level}>{self.text(title)}</h{level}>\n{self.blocks(blocks, level + 1)}"

    def _table(self, table: Table) -> str:
        titles = [header.removeprefix(">") for header in table.headers]
        classes = [' class="n"' if header.startswith(">") else "" for header in table.headers]
        head = "".join(f"<th{style}>{_words(title)}</th>" for title, style in zip(titles, classes, strict=True))
        stacks = _columns_needed(table) > _PHONE_COLUMNS
        if stacks:  # where the head is then hidden
            classes = [f'{style} data-title="{_escaped(title)}"' for title, style in zip(titles, classes, strict=True)]
        rows = []
        for index, row in enumerate(table.rows):
            anchor = f' id="{_escaped(table.anchors[index])}"' if table.anchors else ""
            cells = " ".join([f"<td{style}>{self.text(cell)}</td>" for cell, style in zip(row, classes, strict=True)])
            rows.append(f"<tr{anchor}>{cells}</tr>\n")
        return (
            f"<div{_classes('table', 'stacks' if stacks else '')}><table><thead><tr>{head}</tr></thead>\n"
            f"<tbody>{''.join(rows)}</tbody></table></div>"
        )

    def _bars(self, block: Bars) -> str:
        longest = max((bar.share for bar in block.bars), default=0.0)
        items = []
        for bar in block.bars:
            fill = f'<i style="width:{bar.share / longest:.1%}"></i>' if bar.share else ""
            items.append(
                f"<li><span>{self.text(bar.label)}</span> <b>{_escaped(bar.value)}</b> "
                f'<span class="track">{fill}</span><small>{self.text(bar.detail)}</small></li>\n'
            )
        return f'<ul class="bars">{"".join(items)}</ul>'

    def _finding(self, finding: Finding) -> str:
        return (
            f'<div class="finding"><div>{self.text(finding.subject)} <small>{self.text(finding.subject_detail)}</small>'
            f"</div>\n{_picture(finding.picture)}"
            f"<div>{self.text(finding.outcome)} <small>{self.text(finding.outcome_detail)}</small></div></div>"
        )

    def _grid(self, grid: Grid) -> str:
        """It is cut into parts that wrap, so that it never scrolls sideways."""
        parts = []
        for first in range(0, len(grid.numbers), _TASKS_IN_A_ROW):
            numbers = grid.numbers[first : first + _TASKS_IN_A_ROW]
            caption = f"Tasks {numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else f"Task {numbers[0]}"
            rows = []
            for arm, squares in grid.rows:
                some = squares[first : first + _TASKS_IN_A_ROW]
                rows.append(f"<div><span>{_words(arm)}</span>{''.join(map(self._square, some))}</div>\n")
            parts.append(f"<div><small>{caption}</small>\n{''.join(rows)}</div>")
        long_names = "long-names" if any(len(arm) > 7 for arm, _ in grid.rows) else ""
        legend = "".join(f"<li>{self._square(square)} {_escaped(square.title)}</li>" for square in grid.legend)
        return f'<div{_classes("grid", long_names)}>{"".join(parts)}</div>\n<ul class="legend">{legend}</ul>'

    def _square(self, square: Square) -> str:
        link = f' href="{_escaped(square.link)}" tabindex="-1"' if square.link and self._has_links else ""
        return f'<a class="square {square.styles}"{link} title="{_escaped(square.title)}">{square.symbol}</a>'


def _picture(picture: Interval | Progress | None) -> str:
    if picture is None:
        return ""
    if isinstance(picture, Progress):
        return f'<progress value="{picture.done}" max="{picture.total}" aria-label="Sessions so far"></progress>'

    def at(value: float) -> str:
        return f"{0.5 + 0.48 * value / picture.reach:.1%}"

    estimate = "" if picture.estimate is None else f'<i class="estimate" style="left:{at(picture.estimate)}"></i>'
    return (
        f'<div{_classes("interval", picture.tone)}><i class="margin" style="left:{at(-picture.margin)}"></i>'
        f'<i class="zero"></i><i class="range" style="left:{at(picture.low)};right:{at(-picture.high)}"></i>'
        f"{estimate}</div>"
    )


def _columns_needed(table: Table) -> int:
    """Text wraps between its words, and numbers do not."""
    needed = 0
    for index, header in enumerate(table.headers):
        texts = ["".join([span.text for span in spans(row[index])]) for row in table.rows]
        pieces = texts if header.startswith(">") else " ".join(texts).split()
        needed += 2 + max(map(len, [*pieces, *header.removeprefix(">").split()]), default=0)
    return needed


@lru_cache(maxsize=4096)
def _span(span: Span, has_links: bool) -> str:
    html = _words(span.text)
    if span.link and has_links:
        html = f'<a href="{_escaped(span.link)}">{html}</a>'
    if not (span.style or span.tone):
        return html
    tag = _TAGS[span.style]
    return f"<{tag}{_classes(span.style if tag == 'span' else '', span.tone)}>{html}</{tag}>"


@lru_cache(maxsize=4096)
def _words(text: str) -> str:
    """Escaped, and marked so that no line breaks at the hyphens of a model's name or an option."""
    text = visible(text)
    pieces, end = [], 0
    for word in _FRAGILE_WORD.finditer(text):
        style = "word long" if len(word[0]) > _LONGEST_WHOLE_WORD else "word"
        pieces += [escape(text[end : word.start()]), f'<span class="{style}">{escape(word[0])}</span>']
        end = word.end()
    return "".join([*pieces, escape(text[end:])])


def _escaped(text: str) -> str:
    return escape(visible(text))


def _classes(*names: str) -> str:
    return f' class="{" ".join(filter(None, names))}"' if any(names) else ""
