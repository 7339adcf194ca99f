"""The line of settings that a readout gives makes the real client ask for the advised model and effort."""

import re
import shlex

import pytest

from clients.pinned import CLAUDE_CODE, CLIENTS, CODEX, COPILOT, GPTME, OPENCODE, PI
from effortgate.gates.verdict.advice import advise
from effortgate.gates.verdict.client_settings import client_settings
from verdicts import cell


def follow(machine, client, vary, model, effort):
    """Put each line where its instruction says."""
    members = []
    fixed = {"model": model} if vary == "effort" else {"model": None, "effort": effort}
    won = cell(effort if vary == "effort" else model, "better", "other", vary=vary, harness=client.harness, **fixed)
    for setting in client_settings(advise([won])):
        if "shell's profile" in setting.instruction:
            name, _, value = shlex.split(setting.line)[1].partition("=")
            machine.env[name] = value
        elif "at the top of ~/.codex/config.toml" in setting.instruction:
            config = machine.codex_folder / "config.toml"
            config.write_text(f"{setting.line}\n{config.read_text()}")
        else:
            members.append(setting.line)
            named = re.search(r"~/(\S+\.json)", setting.instruction)[1]
            path = machine.claude_folder / "settings.json" if client is CLAUDE_CODE else machine.folder / "user" / named
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("{" + ", ".join(members) + "}")


@pytest.mark.parametrize(
    ("client", "effort"),
    [
        *((CLAUDE_CODE, effort) for effort in ("low", "high", "xhigh", "max")),
        (CODEX, "low"),
        (GPTME, "low"),
        (PI, "low"),
    ],
    ids=str,
)
def test_the_effort_sticks(client, effort, machine, api):
    follow(machine, client, "effort", client.model, effort)
    model = f"anthropic/{client.model}" if client is GPTME else client.model
    machine.call(*client.command(api.prompt("work", client.last_reply), "--model", model))
    assert [(request.model, request.effort) for request in api.requests] == [(client.model, effort)]


@pytest.mark.parametrize("client", [client for client in CLIENTS if client is not COPILOT], ids=str)
def test_the_model_sticks_with_its_effort(client, machine, api):
    model = "claude-opus-4-7" if client is not CODEX else client.model
    follow(machine, client, "model", model, "low")
    without_a_request_for_a_title = ["--title", "Work"] if client is OPENCODE else []
    machine.call(*client.command(api.prompt("work", client.last_reply), *without_a_request_for_a_title))
    assert [(request.model, request.effort) for request in api.requests] == [(model, "low")]


def test_copilot_reads_the_lines_back(machine):
    """With a provider of one's own, such as the mock, it takes an effort only from a flag. The instruction says so."""
    follow(machine, COPILOT, "model", "claude-opus-4.8", "low")
    read_back = [machine.call("copilot", "config", key).stdout.strip() for key in ("model", "effortLevel")]
    assert read_back == ["claude-opus-4.8", "low"]
