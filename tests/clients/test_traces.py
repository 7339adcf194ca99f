"""A client that sends its traces to an MLflow server needs nothing of effortgate on its own machine."""

import re
import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

from clients.bills import assert_billed
from clients.mock_api import Step, Tokens
from clients.pinned import CLAUDE_CODE, CODEX
from services import mlflow_server
from support import only_session

DOCS = (Path(__file__).parents[2] / "docs/from-mlflow.md").read_text()
SERVER_IN_DOCS = "http://127.0.0.1:5000"


@pytest.fixture
def server(machine, tmp_path, empty_mlflow_db):
    """Its address, and the docs with that and the id of its experiment `agents` filled in."""
    folder = tmp_path / "server"
    folder.mkdir()
    with mlflow_server(f"sqlite:///{shutil.copy(empty_mlflow_db, folder / 'mlflow.db')}", folder) as uri:
        experiment_id = MlflowClient(uri).create_experiment("agents")
        yield uri, DOCS.replace(SERVER_IN_DOCS, uri).replace("EXPERIMENT_ID", experiment_id)


def test_claude_code_with_only_the_variables_of_the_docs(machine, api, server):
    uri, docs = server
    variables = dict(re.findall(r"^export ((?:CLAUDE_CODE|OTEL)_\w+)=(\S+)", docs, re.M))
    task = {"description": "Look", "prompt": api.prompt("sub", Step(tokens=Tokens(7000, 7000, 0, 0)))}
    steps = [
        Step(tool=("Agent", task | {"subagent_type": "general-purpose", "model": "haiku"})),
        CLAUDE_CODE.shell("ls", tokens=Tokens(990_000, 200, 0, 0)),
        Step(text="<summary>CASE:work</summary>", tokens=Tokens(90_000, 2000, 0, 0)),
        Step(),
    ]
    command = CLAUDE_CODE.command(api.prompt("work", *steps), "--model", CLAUDE_CODE.model)
    machine.call(*command, env=variables).check_returncode()
    machine.effortgate("import", uri, "--mlflow-experiment", "agents")
    session = only_session()
    assert (session.harness, session.model, session.effort) == ("claude-code", CLAUDE_CODE.model, "medium")
    assert (session.status, session.tags["team"], bool(session.tags["user"])) == ("completed", "payments", True)
    assert_billed(machine, session)

    again = CLAUDE_CODE.command(api.prompt("more"), "--resume", session.session_id)
    machine.call(*again, env=variables).check_returncode()
    machine.effortgate("import", uri, "--mlflow-experiment", "agents")
    assert_billed(machine, only_session())
    machine.effortgate("import")
    assert_billed(machine, only_session())
    assert only_session().branch == "main"


def test_codex_with_only_the_settings_of_the_docs(machine, api, server):
    uri, docs = server
    with (machine.codex_folder / "config.toml").open("a") as settings:
        settings.write(re.search(r"^\[otel.*?(?=```)", docs, re.M | re.S)[0])
    prompt = api.prompt("work", CODEX.shell("ls"), Step())
    machine.call(*CODEX.command(prompt, "-m", CODEX.model, "-c", "model_reasoning_effort=low")).check_returncode()
    machine.effortgate("import", uri, "--mlflow-experiment", "agents")
    session = only_session()
    assert (session.harness, session.model, session.effort) == ("codex", CODEX.model, "low")
    assert_billed(machine, session)
    machine.effortgate("import")
    assert_billed(machine, only_session())
