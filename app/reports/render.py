"""A report's page as HTML and as Markdown."""

import re
from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from effortgate.reports import charts
from effortgate.reports.content import Page, cell_name
from effortgate.reports.escaping import markdown, visible
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import dollars, times
from effortgate.tracking.sessions.reasons import REASONS

_COMMAND = re.compile(r"`(effortgate [^`<>]*)`")


def _with_commands(text: str, plain: Callable[[str], str], code: Callable[[str], str]) -> Markup:
    """Set the commands that a sentence quotes as code."""
    parts = []
    for index, part in enumerate(_COMMAND.split(visible(text))):
        is_command = index % 2 == 1  # splitting on a group puts its matches at the odd places
        parts.append(code(part) if is_command else plain(part))
    return Markup("".join(parts))


def _render(template: str, page: Page, as_text: Callable[[object], object], commands: Callable[[str], Markup]) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Every value is escaped on its way out, so a template cannot forget to.
        finalize=lambda value: value if isinstance(value, Markup) else as_text(value),
    )
    environment.filters |= {
        "commands": commands,
        "minute": minute,
        "cell_name": cell_name,
        "words": lambda value: str(value or "not yet").replace("_", " "),
        "reason": REASONS.__getitem__,
        "signed": lambda value: Markup("–" if value is None else f"{value:+.3f}".replace("-", "−")),
        "times": lambda value: "–" if value is None else times(value),
        "dollars": lambda value: "unknown" if value is None else dollars(value),
        "intervals": lambda cells, margin: Markup(charts.intervals(cells, margin)),
        "scatter": lambda points: Markup(charts.reward_against_cost(points)),
    }
    return environment.get_template(template).render(page._asdict())


def to_html(page: Page) -> str:
    def commands(text: str) -> Markup:
        return _with_commands(text, escape, lambda command: f"<code>{escape(command)}</code>")

    return _render("report.html.jinja", page, lambda value: escape(visible(value)), commands)


def to_markdown(page: Page) -> str:
    return _render("report.md.jinja", page, markdown, lambda text: _with_commands(text, markdown, "`{}`".format))
