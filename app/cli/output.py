"""Printing: results to standard output, progress and warnings to standard error. Users' text stays text."""

import json
import os
import shlex
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from effortgate.reports.escaping import visible
from effortgate.tracking.basics.wording import dollars

if TYPE_CHECKING:
    from effortgate.tracking.basics.result import Result

COLOURS = {
    **dict.fromkeys(("conclusive", "better", "no worse", "ok", "helpful", "PROCEED"), "green"),
    **dict.fromkeys(("inconclusive", "observing", "not started", "probation", "FLAG"), "yellow"),
    **dict.fromkeys(("worse", "BROKEN", "harmful", "HALT"), "red"),
}
NOTHING = "-"


def _plain() -> bool:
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
    click.echo("  " + visible(shlex.join(["effortgate", *arguments, *(("--home", home) if home else ())])))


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
        short = header[:1] == ">" or all(len(row[index]) <= 13 for row in body)
        grid.add_column(
            Text(header.lstrip(">")), justify="right" if header[:1] == ">" else "left", no_wrap=short, overflow="fold"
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
    done: dict[str, int] = {}
    shown, live, terminal = time.monotonic(), None, sys.stderr.isatty()

    def advance(step: str, more: int, total: int | None) -> None:
        nonlocal shown, live
        done[step] = done.get(step, 0) + more
        if time.monotonic() - shown < (0.2 if terminal else 2) or not done[step]:
            return
        shown = time.monotonic()
        if not terminal:
            click.echo(f"{step}: {done[step]:,}" + (f" of {total:,}" if total else ""), err=True)
            return
        from rich import progress as bars
        from rich.console import Console

        if live is None:  # without its own thread, which would keep `import` from reading in parallel
            columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.MofNCompleteColumn()
            console = Console(stderr=True, color_system=None if _plain() else "auto")
            live = bars.Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            live.start()
        task = next((task.id for task in live.tasks if task.description == step), None)
        live.update(live.add_task(step, total=total) if task is None else task, completed=done[step], refresh=True)

    try:
        yield advance
    finally:
        if live:
            live.stop()
