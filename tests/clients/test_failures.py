"""Whose failure it is. In each case the agent first fixes the build, so a check that runs gives reward 1."""

import shutil

import pytest

import effortgate
from clients.bills import assert_billed
from clients.mock_api import Step
from clients.pinned import CLAUDE_CODE, CLIENTS, CODEX, COPILOT, GPTME, OPENCODE, PI, PROMPT_TOO_LONG
from support import only_session

CHECK = ("--check", "touch checked; make test")


def failed_stream(code):
    return Step(error={"code": code, "message": "mock failure"})


def run_until(machine, client, ending, *flags, env=None):
    machine.api.scripts["side"] = [ending]  # a request to compact fares no better
    prompt = machine.api.prompt("fix", *client.fix(), ending)
    done = machine.effortgate(*client.run(*CHECK), *client.command(prompt, *flags), env=env, status=None)
    return done, only_session()


def imported_afresh(machine):
    """The session as someone sees it who has only the client's log."""
    shutil.rmtree(machine.folder / "home")
    machine.effortgate("import")
    return only_session()


PROVIDERS = {
    **{f"{client}-{status}": (client, Step(status=status)) for client in CLIENTS for status in (401, 429, 500)},
    "codex-usage-limit": (CODEX, Step(status=429, error={"type": "usage_limit_reached", "message": "mock failure"})),
    "codex-quota": (CODEX, failed_stream("insufficient_quota")),
    "claude-code-no-credit": (
        CLAUDE_CODE,
        Step(status=400, error={"type": "invalid_request_error", "message": "Your credit balance is too low"}),
    ),
}


@pytest.mark.parametrize(("client", "ending"), PROVIDERS.values(), ids=PROVIDERS)
def test_the_providers_failure_is_left_out(client, ending, machine):
    done, session = run_until(machine, client, ending)
    assert done.returncode != 0
    assert (session.status, session.reward, session.effort) == ("infra_failure", None, "low")
    assert not (machine.repo / "checked").exists()
    assert not any(arm.updates for arm in effortgate.arms())
    assert_billed(machine, session)
    assert imported_afresh(machine).status == "infra_failure"


def test_a_failure_before_any_reply_keeps_the_effort_that_was_requested(machine, api):
    prompt = api.prompt("work", Step(status=429))
    machine.call(*CLAUDE_CODE.command(prompt, "--model", CLAUDE_CODE.model, "--effort", "xhigh"))
    machine.effortgate("import")
    session = only_session()
    assert (session.status, session.model, session.effort) == ("infra_failure", CLAUDE_CODE.model, "xhigh")


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_client_that_refuses_to_start_is_left_out(client, machine, api):
    for name in ("ANTHROPIC_API_KEY", "MOCK_API_KEY", "COPILOT_PROVIDER_BASE_URL"):
        del machine.env[name]
    machine.effortgate(*client.run(*CHECK), *client.command(api.prompt("work")), status=None)
    session = only_session()
    assert (api.requests, session.status, session.reward) == ([], "infra_failure", None)


ARMS_OWN = {
    **{f"{client}-context": (client, PROMPT_TOO_LONG, [], "context") for client in (PI, OPENCODE, COPILOT)},
    "claude-code-context": (CLAUDE_CODE, PROMPT_TOO_LONG, [], "context"),
    "claude-code-output": (CLAUDE_CODE, Step(stop="max_tokens"), [], "output_limit"),
    "claude-code-refusal": (CLAUDE_CODE, Step(stop="refusal"), [], "refusal"),
    "claude-code-turns": (CLAUDE_CODE, CLAUDE_CODE.shell("ls"), ["--max-turns", "4"], "cap"),
    "codex-context": (CODEX, failed_stream("context_length_exceeded"), [], "context"),
    "codex-refusal": (CODEX, failed_stream("cyber_policy"), [], "refusal"),
    "gptme-context": (GPTME, PROMPT_TOO_LONG, [], "context"),
}


def assert_counts(machine, client, session):
    assert session.status != "infra_failure"
    assert (session.reward, session.effort) == (1, "low")
    assert_billed(machine, session)
    arm = {arm.arm: arm for arm in effortgate.arms()}[client.arm("low")]
    assert (arm.updates, arm.mean_cost_usd) == (1, pytest.approx(session.cost_usd))


@pytest.mark.parametrize(("client", "ending", "flags", "failure"), ARMS_OWN.values(), ids=ARMS_OWN)
def test_the_arms_own_failure_counts(client, ending, flags, failure, machine):
    done, session = run_until(machine, client, ending, *flags)
    assert (done.returncode, session.failure) == (0 if client is PI else 1, failure)  # as the client exits
    assert_counts(machine, client, session)
    assert imported_afresh(machine).status != "infra_failure"


def test_claude_codes_budget_cap_counts(machine):
    done, session = run_until(machine, CLAUDE_CODE, CLAUDE_CODE.shell("ls"), "--max-budget-usd", "0.02")
    assert done.returncode == 1
    assert session.cost_usd > 0.02
    assert_counts(machine, CLAUDE_CODE, session)


def test_gptmes_step_cap_counts(machine):
    _, session = run_until(machine, GPTME, GPTME.shell("ls"), env={"GPTME_MAX_STEPS": "2"})
    assert session.failure == "cap"
    assert_counts(machine, GPTME, session)
