"""MLflow's server with effortgate's pages added. This runs in the server's process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import EffortgateError, NotFoundError
from effortgate.tracking.mirror.pages import OVERVIEW_PATH, REPORTS_PATH

_SCRIPT = Path(__file__).with_name("in_mlflow.js")
_ALWAYS_FETCH = {"Cache-Control": "no-store"}


def mlflow_app_with(overview: Callable[[], str], report: Callable[[str], str]) -> Any:
    """MLflow's own application, with its checks on requests, and these pages. `report` gets an experiment's id."""
    from mlflow.server import app as flask_app
    from mlflow.server.fastapi_app import app
    from starlette.responses import HTMLResponse, PlainTextResponse, Response
    from starlette.routing import Route

    def mlflow_page() -> str:
        """Our script goes first, so that it has run by the time that MLflow's does."""
        page = Path(flask_app.static_folder or "", "index.html").read_text(encoding="utf-8")
        return page.replace("<head>", f"<head><script>{_SCRIPT.read_text(encoding='utf-8')}</script>", 1)

    def route(path: str, make_page: Callable[..., str]) -> Route:
        def respond(request: Any) -> Response:
            try:
                return HTMLResponse(make_page(*request.path_params.values()), headers=_ALWAYS_FETCH)
            except EffortgateError as error:
                return PlainTextResponse(str(error), 404 if isinstance(error, NotFoundError) else 500)

        return Route(path, respond)

    # MLflow's last route takes every path, so ours go before its own.
    app.router.routes[:0] = [
        route("/", mlflow_page),
        route(OVERVIEW_PATH, overview),
        route(REPORTS_PATH + "/{id}", report),
    ]
    return app
