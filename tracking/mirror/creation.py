"""Creating a home's own MLflow database, so that no race or crash leaves half of one."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.ledger.database import create_once
from effortgate.tracking.mirror.target import QUIET_MLFLOW, sqlite_uri

# Collecting garbage, flushing each migration and tearing MLflow down would double the time of this short process.
_CREATE = """
import gc, os, sys
gc.disable()
import mlflow, sqlalchemy
sqlalchemy.event.listen(sqlalchemy.Engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
mlflow.MlflowClient(sys.argv[2]).search_experiments()
os.fsync(os.open(sys.argv[1], os.O_RDWR))
os._exit(0)
"""


def create_own_database(home: Home) -> None:
    create_once(home.mlflow_db, partial(_build, home))


def _build(home: Home, path: Path) -> None:
    # In a process of its own, because MLflow keeps a database open for as long as it lives. The file's name is that
    # process's own too, because it outlives a creator that is killed.
    scratch = path.with_name(f"{path.name}-{os.getpid()}")
    for stale in path.parent.glob(f"{path.name}-*"):
        stale.unlink(missing_ok=True)
    command = [sys.executable, "-P", "-c", _CREATE, str(scratch), sqlite_uri(scratch)]
    done = subprocess.run(command, env=os.environ | QUIET_MLFLOW, capture_output=True, text=True, cwd=home.folder)
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        cause = lines[-1] if lines else f"exit status {done.returncode}"
        raise StoreError(f"{home.mlflow_db} cannot be created: {cause}")
    scratch.replace(path)
