"""Real servers on loopback: PostgreSQL, `mlflow server`, and a proxy that fails on cue."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from effortgate.tracking.basics.processes import end_tree
from effortgate.tracking.mirror.server import answers
from effortgate.tracking.mirror.target import QUIET_MLFLOW
from support import eventually, free_port


@contextmanager
def postgresql():
    """Yields the URI of a new, empty database."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    assert programs, "PostgreSQL is not installed; .ci/run installs it"
    folder, port = Path(tempfile.mkdtemp()), free_port()
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    if user:
        shutil.chown(folder, "postgres")

    def call(program, *arguments):
        subprocess.run(
            [programs / program, "-D", folder / "data", *arguments],
            check=True,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            **user,
        )

    call("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
    call("pg_ctl", "start", "-w", "-l", folder / "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off")
    try:
        yield f"postgresql+psycopg2://postgres@127.0.0.1:{port}/postgres"
    finally:
        call("pg_ctl", "stop", "-m", "immediate")
        shutil.rmtree(folder)


@contextmanager
def mlflow_server(backend, folder, *options, python=sys.executable, **variables):
    port = free_port()
    command = [python, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", backend, "--artifacts-destination", str(folder / "artifacts"), *options]
    quiet = QUIET_MLFLOW | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "HOME": str(folder),
    }
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | quiet | variables, cwd=folder, stdout=log, stderr=log)
    try:
        eventually(lambda: process.poll() is not None or answers(port), 180)
        assert process.poll() is None, (folder / "server.log").read_text()
        yield f"http://127.0.0.1:{port}"
    finally:
        end_tree(process, 5)


class Proxy(ThreadingHTTPServer):
    """Passes requests on to a server. `fault(path)` may answer "refuse", or "lose" to drop the server's reply.

    Either is answered with `status`, `answer` and `retry_after`. Without a status, the connection is dropped.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream, self.uri = upstream, f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda path: None
        self.status, self.answer, self.retry_after = 503, b"{}", None
        self.logins, self.bytes_sent = set(), 0
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Forward(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.server.logins.add(self.headers.get("Authorization"))
        fault, status, answer = self.server.fault(self.path), self.server.status, self.server.answer
        if fault != "refuse":
            with closing(HTTPConnection(self.server.upstream.removeprefix("http://"))) as connection:
                connection.request(self.command, self.path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                status, answer = (status, answer) if fault else (response.status, response.read())
        if status is None:
            return
        self.server.bytes_sent += len(answer)
        self.send_response(status)
        if fault and self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = forward

    def log_message(self, *arguments):
        pass
