"""A quiet MLflow UI on loopback, with effortgate's pages added. It ends with the process that started it."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import EffortgateError, NotFoundError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.processes import end_tree
from effortgate.tracking.mirror.target import QUIET_MLFLOW, uri_path, without_secrets
from effortgate.tracking.mirror.views import OVERVIEW_PATH, REPORTS_PATH

HOST = "127.0.0.1"
START_SECONDS = 120
STORE_URI = "MLFLOW_BACKEND_STORE_URI"
NAMED_HOME = "EFFORTGATE_UI_NAMED_HOME"
"""Tells the server's process the home that its pages' commands must name. It is empty if they need name none."""
_QUIET_SERVER = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
_SCRIPT = Path(__file__).with_name("in_mlflow.js")
_ALWAYS_FETCH = {"Cache-Control": "no-store"}


def check_port(port: int) -> None:
    """Refuse a busy port before any slow work is done."""
    with socket.socket() as probe:
        if os.name == "posix":  # a port that was just closed is free
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise EffortgateError(f"port {port} is busy ({error.strerror}); choose another with --port") from None


@contextmanager
def serve(
    home: Home, uri: str, port: int, signals: list[int], named_home: str | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run the server for the length of the block, which starts once it answers or `signals` has noted one."""
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--default-artifact-root", uri_path(home.artifacts)]
    command += ["--app-name", "effortgate"]
    # The URI may hold a password, so it goes in the environment and not in the command line.
    environment = os.environ | QUIET_MLFLOW | _QUIET_SERVER | {STORE_URI: uri}
    environment |= {"EFFORTGATE_HOME": str(home.folder), NAMED_HOME: named_home or ""}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, env=environment, cwd=home.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not signals and not answers(port):  # the server tells nobody when it is ready
                if time.monotonic() > deadline:
                    raise EffortgateError(f"the MLflow UI did not start within {START_SECONDS} seconds")
                if process.poll() is not None:
                    output.seek(0)
                    lines = output.read().decode(errors="replace").strip().splitlines()
                    last = lines[-1] if lines else "no answer"
                    raise EffortgateError(f"the MLflow UI did not start: {without_secrets(last, uri)}")
                time.sleep(0.2)
            yield process
        finally:
            end_tree(process, grace=3)


def answers(port: int) -> bool:
    """Whether an MLflow server is ready on this port of loopback."""
    connection = HTTPConnection(HOST, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def mlflow_app_with(overview: Callable[[], str], report: Callable[[str], str]) -> Any:
    """MLflow's own application, with its checks on requests, and these pages. This runs in the server's process.

    `report` gets what follows `REPORTS_PATH` in the address.
    """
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
        route(REPORTS_PATH + "/{name:path}", report),
    ]
    return app
