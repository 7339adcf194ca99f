"""The effort that is selected is the one that the API is asked for, and the one that is recorded."""

import re
from pathlib import Path

import pytest

import effortgate
from clients.bills import assert_billed
from clients.pinned import CLAUDE_CODE, CLIENTS, CODEX
from support import only_session


@pytest.mark.parametrize("program", ["claude", "codex", "gptme", "pi", "opencode", "copilot"])
def test_the_docs_name_the_version_that_is_tested(program, machine):
    version = re.search(r"\d+\.\d+\.\d+", machine.call(program, "--version").stdout)[0]
    assert f" {version} |" in (Path(__file__).parents[2] / "docs/running.md").read_text()


@pytest.mark.parametrize(
    ("client", "effort"), [(client, effort) for client in CLIENTS for effort in client.efforts], ids=str
)
def test_every_level_reaches_the_api(client, effort, machine, api):
    machine.effortgate(*client.run(effort=effort), *client.command(api.prompt("work", client.last_reply)))
    assert [(request.model, request.effort) for request in api.requests] == [(client.model, effort)]
    session = only_session()
    assert (session.harness, session.model, session.effort) == (client.harness, client.model, effort)
    assert (session.effort_source, session.effort_mismatch) == ("transcript", False)
    assert (session.status, session.category, session.running) == ("completed", "code", False)
    assert_billed(machine, session)


@pytest.mark.parametrize("model", ["sonnet", "opus", "haiku", "claude-haiku-4-5", "claude-opus-4-7"])
def test_claude_codes_own_default_is_recorded_as_sent(model, machine, api):
    machine.call(*CLAUDE_CODE.command(api.prompt("work"), "--model", model))
    machine.effortgate("import")
    (request,) = api.requests
    session = only_session()
    assert (session.model, session.effort) == (request.model, request.effort)
    assert_billed(machine, session)


def test_codexs_own_default_is_not_guessed(machine, api):
    machine.call(*CODEX.command(api.prompt("work"), "-m", "gpt-6.2-sol"))
    machine.effortgate("import")
    assert only_session().effort in (None, api.requests[0].effort)


def test_high_is_an_arm_of_a_model_whose_default_is_medium(machine, api):
    machine.effortgate(*CLAUDE_CODE.run("--check", "true", effort="high"), *CLAUDE_CODE.command(api.prompt("work")))
    assert {arm.arm: arm.updates for arm in effortgate.arms()}[CLAUDE_CODE.arm("high")] == 1


def test_a_level_that_the_model_lacks_is_recorded_as_what_ran(machine, api):
    arm = "claude-code:claude-sonnet-4-6@xhigh"
    machine.effortgate("run", "--category", "code", "--arm", arm, "--", *CLAUDE_CODE.command(api.prompt("work")))
    session = only_session()
    assert api.requests[0].effort == "high"
    assert (session.selected_effort, session.effort, session.effort_mismatch) == ("xhigh", "high", True)


def test_a_variable_that_overrides_the_flag_is_called_out(machine, api):
    command = CLAUDE_CODE.command(api.prompt("work"))
    done = machine.effortgate(*CLAUDE_CODE.run(effort="low"), *command, env={"CLAUDE_CODE_EFFORT_LEVEL": "max"})
    session = only_session()
    assert (api.requests[0].effort, session.effort, session.effort_mismatch) == ("max", "max", True)
    assert "CLAUDE_CODE_EFFORT_LEVEL" in done.stderr
