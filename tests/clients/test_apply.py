"""After `apply`, the real client's next session asks for the picked model and effort; after `--undo`, as before."""

import json
from pathlib import Path

import pytest

import effortgate
from clients.pinned import CLAUDE_CODE, CLIENTS, CODEX, COPILOT, GPTME, OPENCODE, PI
from support import at, history, start, write


def pick(client, model, effort):
    arms = {"harness": client.harness, "models": model, "control": "medium", "treatments": effort}
    history({"medium": [0.1, 0.2] * 12, effort: [0.8, 0.9] * 12}, harness=client.harness, model=model)
    start(since=at(), **arms)


def next_session(machine, client, folder=None):
    sent = len(machine.api.requests)
    machine.call(*client.command(machine.api.prompt("work", client.last_reply)), cwd=folder)
    (asked,) = {(request.model, request.effort) for request in machine.api.requests[sent:] if request.script != "side"}
    return asked


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
@pytest.mark.parametrize("client", [client for client in CLIENTS if client is not COPILOT], ids=str)
def test_the_next_session_sends_the_pick(client, scope, machine):
    model = client.model if client is CODEX else "claude-opus-4-7"
    pick(client, model, "high")
    if client is CODEX:
        config = machine.codex_folder / "config.toml"
        config.write_text(f'{config.read_text()}\n[projects."{machine.repo}"]\ntrust_level = "trusted"\n')
    elif client is PI:
        write(machine.pi_folder / "trust.json", json.dumps({str(machine.repo): True}))
    elif client is OPENCODE:  # or it would ask another model for a title
        write(machine.folder / "user/.config/opencode/opencode.json", '{"agent": {"title": {"disable": true}}}')
    before = next_session(machine, client)
    assert before[0] != model and before[1] != "high"

    applied = json.loads(machine.effortgate("apply", "trial", *scope, "--json").stdout)
    assert applied["warnings"] == ["The setting holds for all work, but the verdict is only for triage."]
    assert Path(applied["path"]).is_relative_to(machine.repo) != bool(scope)
    assert next_session(machine, client) == (model, "high")
    machine.effortgate("apply", "trial", *scope, "--undo")
    assert next_session(machine, client) == before


@pytest.mark.parametrize(("scope", "its_scope"), [([], ["--local"]), (["--user"], [])], ids=["project", "user"])
def test_copilot_reads_the_pick_back_and_needs_flags_with_a_provider_of_ones_own(scope, its_scope, machine, api):
    """The mock is such a provider, so no request can show that the settings hold with GitHub's."""
    pick(COPILOT, "claude-opus-4.8", "high")
    warnings = json.loads(machine.effortgate("apply", "trial", *scope, "--json").stdout)["warnings"]
    read_back = [machine.call("copilot", "config", *its_scope, key).stdout.strip() for key in ("model", "effortLevel")]
    assert read_back == ["claude-opus-4.8", "high"]
    (advised,) = [warning.split("`")[1].split() for warning in warnings if "a provider of your own" in warning]
    machine.call(*advised, "-p", api.prompt("work"))
    assert [(request.model, request.effort) for request in api.requests] == [("claude-opus-4.8", "high")]


@pytest.mark.parametrize("effort", ["low", "max"])
def test_a_projects_pick_beats_the_users_settings_in_a_subfolder_too(effort, machine):
    model = CLAUDE_CODE.model
    own = {"model": "claude-opus-4-7", "effortLevel": "high", "modelSettings": {model: {"effortLevel": "xhigh"}}}
    write(machine.claude_folder / "settings.json", json.dumps(own))
    pick(CLAUDE_CODE, model, effort)
    machine.effortgate("apply", "trial")
    assert next_session(machine, CLAUDE_CODE, write(machine.repo / "src/a.py", "").parent) == (model, effort)


def test_gptmes_shared_settings_are_left_alone(machine):
    shared = write(machine.repo / "gptme.toml", '[env]\nTHINKING_EFFORT = "max"\n')
    pick(GPTME, GPTME.model, "low")
    machine.effortgate("apply", "trial")
    assert next_session(machine, GPTME) == (GPTME.model, "low")
    assert shared.read_text() == '[env]\nTHINKING_EFFORT = "max"\n'


@pytest.mark.parametrize(
    ("client", "version"), [(CLAUDE_CODE, "claude --version"), (CODEX, "codex --version")], ids=str
)
def test_a_session_has_its_clients_version(client, version, machine):
    next_session(machine, client)
    machine.effortgate("import")
    (session,) = effortgate.sessions()
    assert session.client_version in machine.call(*version.split()).stdout.split()
