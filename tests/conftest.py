"""Every test runs in folders of its own: nothing reads or changes the machine's agent logs or settings."""

import os
import shutil
import time
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from effortgate.tracking.basics.home import Home
from effortgate.tracking.mirror.sqlite_store import open_own_store

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_DISABLE_AGENT_HINT": "true"}
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
CLIENTS_VARIABLES = ("CLAUDE_", "CODEX_", "GPTME_", "PI_", "OPENCODE_", "COPILOT_")


@pytest.fixture(autouse=True)
def home(tmp_path, tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("EFFORTGATE_", "MLFLOW_TRACKING", "XDG_", *CLIENTS_VARIABLES)):
            monkeypatch.delenv(name)
    for name, folder in {
        "HOME": "user",
        "CLAUDE_CONFIG_DIR": "claude",
        "CODEX_HOME": "codex",
        "GPTME_LOGS_HOME": "gptme",
        "EFFORTGATE_HOME": "home",
    }.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    monkeypatch.setenv("EFFORTGATE_SYNC", "off")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"


@pytest.fixture(scope="session")
def empty_mlflow_db(tmp_path_factory):
    """MLflow takes seconds to create a database, so one is made and copied."""
    base = tmp_path_factory.getbasetemp()
    template = Home((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "template")
    with FileLock(f"{template.folder}.lock"):
        open_own_store(template).close()
    return template.mlflow_db


@pytest.fixture
def mlflow(home, empty_mlflow_db):
    """The stock MLflow client, on the home's own store."""
    from mlflow import MlflowClient

    (home / "mlruns").mkdir(parents=True, exist_ok=True)
    shutil.copy(empty_mlflow_db, home / "mlruns" / "mlflow.db")
    return MlflowClient(f"sqlite:///{home}/mlruns/mlflow.db")


@pytest.fixture
def configure(home):
    def write(text):
        home.mkdir(exist_ok=True)
        (home / "effortgate.toml").write_text(text)

    return write


@pytest.fixture
def samples():
    if not SAMPLES.is_dir():
        pytest.skip("the public samples are not in ../shared/samples; they belong to their authors")
    return SAMPLES


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("the sandbox needs bubblewrap")


@pytest.fixture
def agents(tmp_path, monkeypatch):
    """Puts the stand-in agent on the PATH, ahead of any real one, as `claude`, `codex` and `my-agent`."""
    from support import install_stand_ins

    monkeypatch.setenv("PATH", install_stand_ins(tmp_path / "bin"))
