"""An experiment's report as HTML and as Markdown."""

from collections.abc import Sequence

from effortgate.experiments.definition import Replay
from effortgate.gates.readout.sentences import break_even_in_words
from effortgate.gates.replay.results import ReplayReadout
from effortgate.reports import templates
from effortgate.reports.content import Page, Point
from effortgate.reports.overview.chart import Chart, lay_out, reward_range
from effortgate.reports.overview.curves import EffortMeans
from effortgate.reports.replay import render as replay_render
from effortgate.tracking.mirror.pages import OVERVIEW_PATH, Pages


def to_html(page: Page, pages: Pages | None = None) -> str:
    """With `pages`, those of the server that serves it, the report links to the overview and to its run."""
    if isinstance(page.experiment, Replay) and isinstance(page.readout, ReplayReadout):
        return replay_render.to_html(page.experiment, page.readout, page.simulated, page.diffs, pages)
    return templates.html(
        "report.html.jinja",
        **page._asdict(),
        break_even=break_even_in_words,
        pages=pages,
        overview_path=OVERVIEW_PATH,
        chart_of=_chart_of,
    )


def to_markdown(page: Page) -> str:
    if isinstance(page.experiment, Replay) and isinstance(page.readout, ReplayReadout):
        return replay_render.to_markdown(page.experiment, page.readout, page.simulated, page.diffs)
    return templates.markdown("report.md.jinja", **page._asdict(), break_even=break_even_in_words)


def _chart_of(points: Sequence[Point]) -> Chart:
    """The arms that have a cost, from the cheapest. A readout has intervals for differences only."""
    arms = [EffortMeans(point.label, point.n, point.reward, None, None, point.cost, 0) for point in points]
    priced = sorted((arm for arm in arms if arm.cost is not None), key=lambda arm: arm.cost or 0.0)
    return lay_out(priced, reward_range(priced))
