"""Printing: results to standard output, progress and warnings to standard error. Users' text stays text."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from effortgate.reports.blocks import NOTHING, Block, Code, Headline, Table, visible
from effortgate.reports.terminal import to_terminal, wants_colour, wrapped
from effortgate.tracking.basics.wording import command_to_type, dollars

if TYPE_CHECKING:
    from rich.progress import Progress

    from effortgate.tracking.basics.result import Result


def show(*blocks: Block) -> None:
    click.echo(to_terminal(blocks))


def say(text: object = "", indent: str = "", lead: bool = False) -> None:
    """One paragraph, or with `lead` the headline."""
    click.echo(to_terminal([Headline(str(text))]) if lead else wrapped(str(text), indent))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    show(Table(headers, list(rows)))


def to_type(*arguments: str, home: str | None = None) -> Code:
    """The next command to type."""
    return Code([command_to_type(*arguments, home=home)])


def suggest(*arguments: str, home: str | None = None) -> None:
    show(to_type(*arguments, home=home))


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
        self._totals: dict[str, int | None] = {}
        self._changed: dict[str, None] = {}
        """The steps that have moved since the last line."""
        self._on_terminal = sys.stderr.isatty()
        self._seconds_between = 0.2 if self._on_terminal else 2
        self._began = time.monotonic()
        self._shown_at: dict[str, float] = {}
        self._bars: Progress | None = None

    def advance(self, step: str, more: int, total: int | None) -> None:
        self._done[step] += more
        self._totals[step] = total
        self._changed[step] = None
        # Each bar keeps its own pace, or the second of two that move together would always be behind.
        pace = step if self._on_terminal else ""
        is_due = time.monotonic() - self._shown_at.get(pace, self._began) >= self._seconds_between
        if not is_due or not (self._done[step] or self._on_terminal):
            return
        self._shown_at[pace] = time.monotonic()
        if self._on_terminal:
            for name, count in self._done.items():
                self._draw_bar(name, count, self._totals[name])
        else:
            counts = (f"{name}: {self._done[name]:,}{_out_of(self._totals[name])}" for name in self._changed)
            click.echo("; ".join(counts), err=True)
        self._changed.clear()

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


def _out_of(total: int | None) -> str:
    return f" of {total:,}" if total else ""


def _start_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    bars = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        console=Console(stderr=True, color_system="auto" if wants_colour() else None),
        auto_refresh=False,  # its thread would keep `import` from reading in parallel
        transient=True,
        redirect_stdout=False,
    )
    bars.start()
    return bars
