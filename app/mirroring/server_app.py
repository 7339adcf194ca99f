"""The application that `ui` has MLflow serve. MLflow finds `create_app` through the entry point `mlflow.app`."""

import os
from typing import Any

from effortgate.reports.building import experiment_page_by_id, overview_in
from effortgate.reports.overview import render as overview_render
from effortgate.reports.render import to_html
from effortgate.tracking.mirror.own_pages import mlflow_app_with
from effortgate.tracking.mirror.pages import Pages
from effortgate.tracking.mirror.server import NAMED_HOME, STORE_URI
from effortgate.tracking.mirror.stores import open_store
from effortgate.workspace.opening import Workspace, open_workspace


def create_app() -> Any:
    """Each page is made from the ledger when it is asked for. The home is that of `EFFORTGATE_HOME`."""
    return mlflow_app_with(_overview, _report)


def _overview() -> str:
    with open_workspace(None) as workspace:
        overview = overview_in(workspace, os.environ.get(NAMED_HOME) or None)
        return overview_render.to_html(overview, _pages(workspace))


def _report(experiment_id: str) -> str:
    with open_workspace(None) as workspace:
        return to_html(experiment_page_by_id(workspace, experiment_id), _pages(workspace))


def _pages(workspace: Workspace) -> Pages:
    with open_store(workspace.home, os.environ[STORE_URI]) as store:
        return Pages.of(store)
