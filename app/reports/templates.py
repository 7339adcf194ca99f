"""Filling the reports' templates. Every value is escaped on its way out, so that a template cannot forget to."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from effortgate.experiments.definition import POOLED
from effortgate.gates.compare.results import ComparedCell
from effortgate.reports import escaping
from effortgate.reports.blocks import visible
from effortgate.reports.content import cell_name
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import dollars, plural, times
from effortgate.tracking.sessions.reasons import REASONS

_COMMAND = re.compile(r"`(effortgate [^`<>]*)`")


def html(template: str, **values: object) -> str:
    return _html_environment().get_template(template).render(values)


def markdown(template: str, **values: object) -> str:
    return _markdown_environment().get_template(template).render(values)


@cache
def _html_environment() -> Environment:
    environment = _environment(_as_html, lambda command: f"<code>{escape(command)}</code>")
    environment.autoescape = True  # which also makes a macro's output markup
    return environment


@cache
def _markdown_environment() -> Environment:
    environment = _environment(escaping.markdown, "`{}`".format)
    environment.filters["code_block"] = lambda command: Markup(f"    {visible(command)}")
    return environment


def _as_html(value: object) -> str:
    return escape(visible(value))


def _environment(as_text: Callable[[object], str], as_code: Callable[[str], str]) -> Environment:
    def commands(text: str) -> Markup:
        """Set the commands that a sentence quotes as code."""
        parts = []
        for index, part in enumerate(_COMMAND.split(visible(text))):
            is_command = index % 2 == 1  # splitting on a group puts its matches at the odd places
            parts.append(as_code(part) if is_command else as_text(part))
        return Markup("".join(parts))

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: value if isinstance(value, Markup) else as_text(value),
    )
    environment.filters |= _FILTERS | {"commands": commands}
    return environment


def _signed(value: float | None, digits: int = 3) -> Markup:
    return Markup("–" if value is None else f"{value:+.{digits}f}".replace("-", "−"))


def _whole_words(text: str) -> Markup:
    """Keep a line from breaking at the hyphens of a model's name or an option."""
    words = [escape(word) for word in visible(text).split(" ")]
    return Markup(" ").join(Markup('<span class="word">%s</span>') % word if "-" in word else word for word in words)


def _tags_of(cell: ComparedCell) -> dict[str, str]:
    """The tags of the sessions that a comparison drew on."""
    tags = {
        "harness": cell.harness,
        "model": cell.model,
        "category": None if cell.category == POOLED else cell.category,
    }
    return {name: value for name, value in tags.items() if value}


_FILTERS: dict[str, Callable[..., Any]] = {
    "at": lambda coordinate: Markup(f"{coordinate:.1f}"),
    "cell_name": cell_name,
    "count": "{:,}".format,
    "dollars": lambda value: "unknown" if value is None else dollars(value),
    "minute": minute,
    "percent": lambda share: f"{100 * share:.4g}%",
    "plural": plural,
    "reach": lambda cells: max((abs(end or 0.0) for cell in cells for end in (cell.low, cell.high)), default=0.0),
    "reason": lambda reason: REASONS.get(reason, reason.replace("_", " ")),
    "reward": "{:.2f}".format,
    "sentence": lambda text: text[0].upper() + text[1:],
    "signed": _signed,
    "tags_of": _tags_of,
    "times": lambda value: "–" if value is None else times(value),
    "whole_words": _whole_words,
    "words": lambda value: str(value or "not yet").replace("_", " "),
}
