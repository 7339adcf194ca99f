"""A comparison as HTML and as Markdown."""

from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from effortgate.gates.arms import frontier
from effortgate.gates.compare.left_out import lines_by_arm
from effortgate.gates.compare.results import ComparedCell, Findings
from effortgate.reports import charts
from effortgate.reports.blocks import visible
from effortgate.reports.comparison.sections import Section, legend, sections_of
from effortgate.reports.content import Point
from effortgate.reports.escaping import markdown
from effortgate.tracking.basics.wording import plural


def to_html(findings: Findings) -> str:
    """One self-contained page."""
    return _render("page.html.jinja", findings, _as_html)


def to_html_fragment(findings: Findings) -> str:
    """The page's body, whose styles touch nothing around it."""
    return _render("body.html.jinja", findings, _as_html)


def to_markdown(findings: Findings) -> str:
    return _render("page.md.jinja", findings, markdown)


def _as_html(value: object) -> str:
    return escape(visible(value))


def _render(template: str, findings: Findings, as_text: Callable[[object], str]) -> str:
    """Every value that is not a chart passes through `as_text`, so users' text stays text."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else as_text(value),
    )
    environment.filters |= {"difference_chart": _difference_chart, "cost_chart": _cost_chart, "code_block": _code_block}
    page = environment.get_template(template).render(
        findings=findings,
        sections=sections_of(findings),
        legend=legend(findings),
        left_out=lines_by_arm(findings.excluded_by_arm),
    )
    return page + "\n"


def _code_block(line: str) -> Markup:
    """For Markdown, which shows an indented line as it is."""
    return Markup("    " + visible(line))


def _difference_chart(section: Section, margin: float) -> Markup:
    """Empty where no cell has an interval."""
    measured = [_labelled_by_size(cell) for cell in section.cells if cell.low is not None]
    return Markup(charts.intervals(measured, margin) if measured else "")


def _labelled_by_size(cell: ComparedCell) -> ComparedCell:
    """The chart names a cell by its category and model, which the section's heading has given already."""
    size = plural(cell.n_tasks, "task") if cell.n_tasks else plural(cell.n_treatment, "session")
    return cell.model_copy(update={"category": size, "model": None})


def _cost_chart(section: Section) -> Markup:
    """Empty unless two arms have a cost. An arm with no reward has none, so it keeps its number and gets no point."""
    placed = [(arm.cost, arm.reward) for arm in section.arms if arm.cost is not None and arm.reward is not None]
    if len(placed) < 2:
        return Markup()
    unbeaten = frontier(placed)
    points = [
        Point(arm.name, arm.n, arm.reward or 0.0, arm.cost, unbeaten=(arm.cost, arm.reward) in unbeaten)
        for arm in section.arms
    ]
    return Markup(charts.reward_against_cost(points))
