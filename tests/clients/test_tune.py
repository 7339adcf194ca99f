"""`tune` takes real Claude Code from its own log to the right pick, and `apply` makes its next session run that."""

import json
import os
from unittest.mock import patch

import pytest

from clients.mock_api import Step, Tokens, conversation
from clients.pinned import CLAUDE_CODE
from effortgate.gates.replay.proposal import Habits
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.settings import Settings
from repositories import CHECK, commit
from support import write

OPUS, SONNET = "claude-opus-5-6", "claude-sonnet-5-6"
OUTPUT_AT = {"high": 6000, "medium": 4000, "low": 3000}
"""Low gives up after one reply. So Opus at low is cheaper than the pick, and its ladder is tested too."""


def fail_low_effort(api):
    """Any other effort does the work with its first reply. A higher one writes more."""
    api.scripts["work"] = [Step()]
    receive = api.receive

    def receive_by_effort(body):
        request, step = receive(body)
        if request.script == "side":
            return request, step
        tokens = Tokens(output=OUTPUT_AT[request.effort])
        if request.effort == "low" or any(item["role"] == "assistant" for item in conversation(body)):
            return request, Step(tokens=tokens)
        return request, CLAUDE_CODE.shell("touch a.txt b.txt c.txt", tokens=tokens)

    api.receive = receive_by_effort


@pytest.mark.parametrize("scope", ["user", "project"])
@pytest.mark.parametrize("model", [None, "sonnet", "claude-opus-4-7"])
def test_without_logs_the_control_is_what_the_client_would_run(machine, api, model, scope):
    folder = machine.claude_folder if scope == "user" else machine.repo / ".claude"
    write(folder / "settings.json", json.dumps({"effortLevel": "low"} | ({"model": model} if model else {})))
    with patch.dict(os.environ, machine.env, clear=True):
        proposed = Habits([], Settings(), [machine.repo], harness_named("claude-code")).control(None).arm
    machine.call("claude", "-p", api.prompt("work")).check_returncode()
    (sent,) = api.requests_of("work")
    assert (proposed.model, proposed.effort) == (sent.model, sent.effort)


def test_three_efforts_on_two_models_end_in_the_cheapest_that_works(machine, api):
    fail_low_effort(api)
    machine.call("claude", "-p", "CASE:work", "--model", OPUS, "--effort", "high").check_returncode()
    for name in "abc":
        commit(machine.repo, {f"{name}.txt": "", f"tests/test_{name}.sh": f"test -e {name}.txt"}, f"{name} CASE:work")
    daily = len(api.requests)

    options = ["--budget", "50", "--margin", "0.4", "--test", CHECK, "--jobs", "2", "--yes", "--json"]
    done = machine.effortgate("tune", *options, patience=1200)
    readout = json.loads(done.stdout)

    assert "you spend most on it here" in " ".join(done.stderr.split())
    assert readout["pick"] == {"harness": "claude-code", "model": SONNET, "effort": "medium"}
    assert {cell["treatment"]: cell["state"] for cell in readout["cells"]} == {
        f"{SONNET}@high": "no_worse",
        f"{SONNET}@medium": "no_worse",
        f"{SONNET}@low": "worse",
        f"{OPUS}@medium": "no_worse",
        f"{OPUS}@low": "worse",
    }
    asked = {(request.model, request.effort) for request in api.requests[daily:] if request.script == "work"}
    assert asked == {(model, effort) for model in (OPUS, SONNET) for effort in OUTPUT_AT}
    assert machine.call("git", "status", "--porcelain", "--ignored").stdout == ""

    machine.effortgate("apply", "tune-repo")
    sent = len(api.requests)
    machine.call("claude", "-p", "CASE:work").check_returncode()
    assert {(one.model, one.effort) for one in api.requests[sent:] if one.script == "work"} == {(SONNET, "medium")}
