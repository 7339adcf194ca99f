"""The application that `ui` has MLflow serve. MLflow finds `create_app` through the entry point `mlflow.app`."""

import os
from collections.abc import Iterable
from typing import Any

from effortgate.reports.building import experiment_page, overview_page
from effortgate.reports.html import to_html
from effortgate.tracking.mirror.server import NAMED_HOME, STORE_URI, mlflow_app_with
from effortgate.tracking.mirror.stores import open_store
from effortgate.tracking.mirror.views import Pages
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.opening import Workspace, open_workspace


def create_app() -> Any:
    """Each page is made from the ledger when it is asked for. The home is that of `EFFORTGATE_HOME`."""
    return mlflow_app_with(_overview, _report)


def _overview() -> str:
    with open_workspace(None) as workspace:
        sessions = workspace.ledger.briefs(deleted=True)
        named_home = os.environ.get(NAMED_HOME) or None
        return to_html(overview_page(workspace, named_home, sessions, _pages(workspace, sessions)))


def _report(name: str) -> str:
    with open_workspace(None) as workspace:
        return to_html(experiment_page(workspace, name, _pages(workspace)))


def _pages(workspace: Workspace, sessions: Iterable[SessionBrief] = ()) -> Pages:
    with open_store(workspace.home, os.environ[STORE_URI]) as store:
        return Pages.of(store, sessions)
