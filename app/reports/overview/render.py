"""The overview as HTML and as Markdown."""

from collections.abc import Sequence

from effortgate.gates.compare.sentences import place
from effortgate.reports import templates
from effortgate.reports.overview.advice import basis_of
from effortgate.reports.overview.chart import lay_out, reward_range
from effortgate.reports.overview.curves import Curve, in_order
from effortgate.reports.overview.page import Overview
from effortgate.reports.overview.scope import Scope
from effortgate.tracking.mirror.pages import Pages


def to_html(overview: Overview, pages: Pages | None = None, framed: bool = False) -> str:
    """One self-contained page. With `pages`, those of the server that serves it, each figure links to its runs.

    No link works in the frame in which MLflow shows an artifact, so a `framed` page folds its views instead.
    """
    anchors = {} if framed else {view.evidence.scope: view.evidence.scope.anchor for view in overview.views}
    return templates.html(
        "overview/page.html.jinja",
        **_values(overview),
        pages=pages,
        framed=framed,
        anchor_of=lambda **scope: anchors.get(Scope(**scope)),
        lay_out=lay_out,
        shared_range=lambda curves: reward_range(means for curve in curves for means in curve.efforts),
        efforts_in=_efforts_in,
    )


def to_markdown(overview: Overview) -> str:
    """The view of all work, with each category's means."""
    in_categories = [curve for view in overview.views if view.evidence.scope.category for curve in view.evidence.curves]
    return templates.markdown("overview/page.md.jinja", **_values(overview), in_categories=in_categories)


def _values(overview: Overview) -> dict[str, object]:
    return overview._asdict() | {"basis_of": basis_of, "benchmark_place": place}


def _efforts_in(curves: Sequence[Curve]) -> list[str | None]:
    return in_order({means.effort for curve in curves for means in curve.efforts})
