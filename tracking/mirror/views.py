"""Saved views for the MLflow UI, and the addresses of a server's pages."""

import colorsys
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import UNKNOWN, effort_order, is_known
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import ARMS, KEY, READOUTS, SESSIONS
from effortgate.tracking.mirror.target import workspace_name
from effortgate.tracking.sessions.brief import SessionBrief

OVERVIEW_PATH = "/effortgate"
REPORTS_PATH = "/effortgate/reports"
ALL = "all"
BY_ARM, BY_COST, SESSION_LIST, TABLE = "reward-by-arm", "reward-against-cost", "sessions", "table"
NOTE = "mlflow.note.content"
"""The tag that holds the description of an experiment or a run, in Markdown."""
KEEPING_A_VIEW = "To keep a view's columns and charts on Reload, press *Override saved view*."
"""For a shared server, whose pages we cannot help to keep them."""
_NARROWED_VIEW = re.compile(r"mlflow\.sharedViewState\.(category|model)-[0-9a-f]{8}")
_BARS = "Bars in the order of the list"
"""It names no category or model, because Back changes a page's runs and leaves its charts' heading as it was."""
_HUES = (0.58, 0.06, 0.40, 0.78, 0.50, 0.94)
_LIGHTNESS = (0.95, 0.91, 0.85, 0.70, 0.36, 0.24, 0.14, 0.08)
"""By effort. The middle is left out, because a bar's label cannot be read on it."""


def _view(key: str, name: str, state: dict[str, Any]) -> dict[str, str]:
    """The experiment tag that puts a view in the Views menu."""
    state = {"runsHiddenMode": "SHOW_ALL"} | state
    return {f"mlflow.sharedViewState.{key}": json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})}


def _columns(name_width: int, columns: Mapping[str, int]) -> dict[str, Any]:
    """`columns` maps `tags.NAME` or `metrics.NAME` to a width. The duration cannot be hidden, so it goes last."""
    chosen = {}
    for column, width in columns.items():
        kind, name = column.split(".", 1)
        chosen[f"{kind}.`{name}`"] = width
    widths = {"attributes.`Run Name`": name_width, **chosen, "runDateAndNestInfo": 150, "duration": 90}
    return {"selectedColumns": list(chosen), "columnOrder": list(widths), "columnWidths": widths}


def _bar(metric: str) -> dict[str, Any]:
    return {"type": "BAR", "metricKey": metric}


def _charts(title: str, charts: Sequence[dict[str, Any]], runs: int, columns: int) -> dict[str, Any]:
    height = min(1400, max(360, 120 + 44 * runs))
    section = {
        "uuid": "s",
        "name": title,
        "display": True,
        "isReordered": True,
        "columns": columns,
        "cardHeight": height,
    }
    cards = [
        {"uuid": f"c{index}", "metricSectionId": "s", "runsCountToCompare": 100} | chart
        for index, chart in enumerate(charts)
    ]
    return {"compareRunSections": [section], "compareRunCharts": cards, "isAccordionReordered": True}


def category_hash(category: str | None) -> str:
    """What views filter on, because a filter cannot match a name with a quote in it."""
    return ALL if category is None else digest(category, 8)


def is_narrowed_view(tag: str) -> bool:
    """Whether an experiment's tag holds our view of one category or model."""
    return _NARROWED_VIEW.fullmatch(tag) is not None


def arm_views(runs_by_category: Mapping[str | None, int], runs_by_model: Mapping[str, int]) -> dict[str, str]:
    """The views of `effortgate/arms`. None stands for the runs across categories, which a model's view shows too."""
    widths = {
        "reward_mean": 130,
        "reward_low": 110,
        "reward_high": 110,
        "n": 70,
        "cost_usd_mean": 130,
        "reward_normalized": 150,
    }
    table = _columns(270, {f"metrics.{name}": width for name, width in widths.items()})

    def state(category: str | None, title: str, charts: list[dict[str, Any]], columns: int = 2) -> dict[str, Any]:
        return {
            "searchFilter": f"tags.scope = '{category_hash(category)}'",
            "orderByKey": "metrics.`reward_mean`",
            "orderByAsc": False,
            **table,
            **_charts(title, charts, runs_by_category.get(category, 0), columns),
        }

    reward = _bar("reward_mean")
    cost = _bar("cost_usd_mean")
    count = _bar("n")
    normalized = _bar("reward_normalized")
    interval = [_bar("reward_low"), _bar("reward_high")]
    scatter = {
        "type": "SCATTER",
        "xaxis": {"key": "cost_usd_mean", "type": "METRIC"},
        "yaxis": {"key": "reward_mean", "type": "METRIC"},
    }
    overall = state(None, _BARS, [reward, cost, *interval, normalized, count])
    views = _view(BY_ARM, "Reward by arm", overall)
    views |= _view(BY_COST, "Reward against cost", state(None, "Up and to the left is better", [scatter], 1))
    for category in sorted(filter(None, runs_by_category)):
        chosen = state(category, _BARS, [reward, cost, *interval, count])
        views |= _view(f"category-{category_hash(category)}", f"Category: {category}", chosen)
    for model, runs in sorted(runs_by_model.items()):
        chosen = overall | _charts(_BARS, [reward, cost, *interval, scatter, count], runs, 2)
        chosen["searchFilter"] += f" AND {_tag_is('model', model)}"
        views |= _view(f"model-{digest(model, 8)}", f"Model: {model}", chosen)
    return views


def table_view(key: str, name: str, columns: Mapping[str, int], order: str | None = None) -> dict[str, str]:
    """A view of these columns, sorted upward by the metric `order`."""
    ordering = {"orderByKey": f"metrics.`{order}`", "orderByAsc": True} if order else {}
    return _view(key, name, _columns(190, columns) | ordering)


def session_views() -> dict[str, str]:
    columns = {"tags.category": 110, "tags.model": 160, "tags.effort": 90, "metrics.reward": 90}
    columns |= {"metrics.cost_usd": 110, "tags.effort_source": 120, "tags.status": 110, "metrics.output_tokens": 120}
    return table_view(SESSION_LIST, "Sessions", columns)


def arm_colour(model: int, effort: str | None) -> str:
    """The UI tells bars apart by colour alone: a hue for each model, darker with effort, and greyed where pooled."""
    hue = _HUES[model % len(_HUES)]
    if effort is None:
        lightness, saturation = 0.76, 0.12
    else:
        rank = effort_order(effort)[0]
        lightness, saturation = _LIGHTNESS[rank], 0.85
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(hue, lightness, saturation))
    return f"#{red:02x}{green:02x}{blue:02x}"


class Pages(NamedTuple):
    """Addresses relative to a server. Each is None where MLflow would have nothing to show."""

    sessions_id: str | None
    arms_id: str | None
    readouts_id: str | None
    """The ids of the MLflow experiments that have runs."""
    with_readouts: Collection[str] = ()
    """The ids of our experiments that have a run."""
    efforts: Collection[str] = ()
    """Every known effort that a session ran."""

    @classmethod
    def of(cls, store: ClientStore, sessions: Iterable[SessionBrief] = ()) -> "Pages":
        experiments = [store.experiment(name) for name in (SESSIONS, ARMS, READOUTS)]
        sessions_id, arms_id, readouts_id = (each.id if store.has_runs(each) else None for each in experiments)
        with_readouts = {run.key for page in store.search(experiments[-1], "active") for run in page if run.key}
        efforts = {session.effort for session in sessions}
        known_efforts = sorted(effort for effort in efforts if effort and is_known(effort))
        return cls(sessions_id, arms_id, readouts_id, with_readouts, known_efforts)

    def mlflow(self) -> str | None:
        """Where to enter MLflow."""
        return self.arms() or self.sessions({})

    def arms(self, view: str = BY_ARM, charts: bool = False) -> str | None:
        return self.arms_id and view_link(self.arms_id, view) + ("&compareRunsMode=CHART" if charts else "")

    def sessions(self, tags: Mapping[str, str | None], rewarded: bool = False) -> str | None:
        """The runs of the sessions that have these tags, where None is unknown.

        With `rewarded`, those behind a mean reward. There an unknown effort takes in `mixed`, as the means do.
        """
        if self.sessions_id is None or (rewarded and self.arms_id is None):
            return None
        conditions = []
        for name, value in tags.items():
            if rewarded and name == "effort" and value is None:  # a filter has neither OR nor IN
                conditions += [f"tags.effort != '{effort}'" for effort in self.efforts if _plain(effort) == effort]
            else:
                conditions.append(_tag_is(name, value or UNKNOWN))
        if rewarded:
            conditions.append("metrics.reward >= 0")
        return view_link(self.sessions_id, SESSION_LIST, " AND ".join(conditions))

    def readouts(self) -> str | None:
        return self.readouts_id and view_link(self.readouts_id, TABLE)

    def readout(self, experiment_id: str) -> str | None:
        if self.readouts_id is None or experiment_id not in self.with_readouts:
            return None
        return view_link(self.readouts_id, TABLE, _tag_is(f"`{KEY}`", experiment_id))

    def report(self, name: str) -> str:
        """Our own page on an experiment, which is always there."""
        if name in (".", ".."):  # a browser would read these as folders; the server strips the space
            name += " "
        return f"{REPORTS_PATH}/{quote(name, safe='')}"


def view_link(experiment_id: str, view: str, condition: str = "") -> str:
    link = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={view}{_workspace()}"
    return f"{link}&searchFilter={quote(condition, safe='', errors='replace')}" if condition else link


def artifact_link(experiment_id: str, run_id: str, name: str) -> str:
    return f"/#/experiments/{experiment_id}/runs/{run_id}/artifacts/{name}?workflowType=machine_learning{_workspace()}"


def _workspace() -> str:
    name = workspace_name()
    return f"&workspace={quote(name, safe='')}" if name else ""


def _tag_is(name: str, value: str) -> str:
    """A filter's condition."""
    if _plain(value) == value:
        return f"tags.{name} = '{value}'"
    return f"tags.{name} LIKE '{_plain(value).replace('%', '_')}'"


def _plain(value: str) -> str:
    """A filter has no way to escape a quote, so `_`, which matches any character, stands for one."""
    return "".join("_" if letter in "'\"`\\" or not letter.isprintable() else letter for letter in value)
