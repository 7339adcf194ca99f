"""Printing: results to standard output, progress and warnings to standard error. Users' text stays text."""

import json
import os
import shlex
import shutil
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from effortgate.reports.escaping import visible
from effortgate.tracking.basics.wording import dollars

if TYPE_CHECKING:
    from rich.progress import Progress

    from effortgate.tracking.basics.result import Result

COLOURS = {
    **dict.fromkeys(("conclusive", "better", "no worse", "ok", "helpful", "PROCEED"), "green"),
    **dict.fromkeys(("inconclusive", "observing", "not started", "probation", "FLAG"), "yellow"),
    **dict.fromkeys(("worse", "BROKEN", "harmful", "HALT"), "red"),
}
NOTHING = "-"
_NARROW_COLUMN = 13
"""A column of at most this many characters never wraps."""


def _plain() -> bool:
    """Whether to print without colour."""
    return bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"


def _width() -> int:
    return max(40, shutil.get_terminal_size((80, 24)).columns)


def say(text: object = "", indent: str = "", lead: bool = False) -> None:
    """A paragraph. The lead is the answer: it is bold, and stays one line so that scripts can take it."""
    content = visible(text)
    if not lead and content:
        hanging = " " * len(indent)
        content = textwrap.fill(
            content,
            min(_width(), 100),
            initial_indent=indent,
            subsequent_indent=hanging,
            break_long_words=False,
            break_on_hyphens=False,
        )
    click.echo(click.style(content, bold=True) if lead and not _plain() else content)


def suggest(*arguments: str, home: str | None = None) -> None:
    """The next command to type, on one line."""
    words = ["effortgate", *arguments]
    if home:
        words += ["--home", home]
    click.echo("  " + visible(shlex.join(words)))


def warn(message: object, kind: str = "warning") -> None:
    click.echo(f"effortgate: {kind}: {visible(message)}", err=True)


def show_json(result: "Result | Iterable[Result] | dict[str, Any]") -> None:
    if isinstance(result, dict):
        data: object = result
    elif hasattr(result, "model_dump"):
        data = result.model_dump(mode="json")
    else:
        data = [item.model_dump(mode="json") for item in result]
    click.echo(json.dumps(data, indent=2))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that fit the terminal. A header that starts with `>` is of numbers, which never wrap."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, padding=(0, 1), header_style="dim")
    body = [[NOTHING if cell is None else visible(cell) for cell in row] for row in rows]
    for index, header in enumerate(headers):
        is_numeric = header.startswith(">")
        is_narrow = all(len(row[index]) <= _NARROW_COLUMN for row in body)
        grid.add_column(
            Text(header.lstrip(">")),
            justify="right" if is_numeric else "left",
            no_wrap=is_numeric or is_narrow,
            overflow="fold",
        )
    for row in body:
        grid.add_row(*(Text(cell, COLOURS.get(cell, "")) for cell in row))
    console = Console(width=_width(), color_system=None if _plain() else "auto")
    with console.capture() as captured:
        console.print(grid)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def number(value: float | None, form: str = ".2f") -> str:
    return NOTHING if value is None else format(value, form)


def cost(amount: float | None) -> str:
    return NOTHING if amount is None else dollars(amount).removeprefix("$")


def span(low: float | None, high: float | None, form: str = ".2f") -> str:
    return NOTHING if low is None else f"[{number(low, form)}, {number(high, form)}]"


@contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """A bar on a terminal, and a line now and then in a log. Work that ends quickly shows neither."""
    with closing(_ProgressDisplay()) as display:
        yield display.advance


class _ProgressDisplay:
    def __init__(self) -> None:
        self._done: Counter[str] = Counter()
        self._on_terminal = sys.stderr.isatty()
        self._seconds_between = 0.2 if self._on_terminal else 2
        self._shown_at = time.monotonic()
        self._bars: Progress | None = None

    def advance(self, step: str, more: int, total: int | None) -> None:
        self._done[step] += more
        done = self._done[step]
        if not done or time.monotonic() - self._shown_at < self._seconds_between:
            return
        self._shown_at = time.monotonic()
        if self._on_terminal:
            self._draw_bar(step, done, total)
        elif total:
            click.echo(f"{step}: {done:,} of {total:,}", err=True)
        else:
            click.echo(f"{step}: {done:,}", err=True)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def _draw_bar(self, step: str, done: int, total: int | None) -> None:
        if self._bars is None:
            self._bars = _start_bars()
        task_id = next((task.id for task in self._bars.tasks if task.description == step), None)
        if task_id is None:
            task_id = self._bars.add_task(step, total=total)
        self._bars.update(task_id, completed=done, refresh=True)


def _start_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    bars = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        console=Console(stderr=True, color_system=None if _plain() else "auto"),
        auto_refresh=False,  # its thread would keep `import` from reading in parallel
        transient=True,
        redirect_stdout=False,
    )
    bars.start()
    return bars
