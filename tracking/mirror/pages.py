"""The addresses of a server's pages: effortgate's own, and those of MLflow that show the runs behind a figure."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.mirror import views
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import ARMS, KEY, READOUTS, SESSIONS

OVERVIEW_PATH = "/effortgate"
REPORTS_PATH = "/effortgate/reports"


class Pages(NamedTuple):
    """The ids of a store's MLflow experiments. Every address is relative to the server."""

    sessions_id: str
    arms_id: str
    readouts_id: str

    @classmethod
    def of(cls, store: ClientStore) -> "Pages":
        return cls(*(store.experiment(name).id for name in (SESSIONS, ARMS, READOUTS)))

    def arms(self) -> str:
        return views.view_link("", self.arms_id, views.BY_ARM)

    def sessions(self, tags: Mapping[str, str | None], rewarded: bool = False) -> str:
        """The runs of the sessions that have these tags, where None is unknown."""
        conditions = [views.tag_is(name, value or UNKNOWN) for name, value in tags.items()]
        if rewarded:
            conditions.append("metrics.reward >= 0")
        return _filtered(views.view_link("", self.sessions_id, views.SESSION_LIST), " AND ".join(conditions))

    def readout(self, experiment_id: str) -> str:
        return _filtered(views.view_link("", self.readouts_id, views.TABLE), views.tag_is(f"`{KEY}`", experiment_id))

    def report(self, experiment_id: str) -> str:
        return f"{REPORTS_PATH}/{quote(experiment_id, safe='')}"


def _filtered(link: str, condition: str) -> str:
    return f"{link}&searchFilter={quote(condition, safe='', errors='replace')}" if condition else link
