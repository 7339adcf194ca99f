"""Forks and resumes bill each call once, and a resume does not rewrite what an experiment saw."""

import shutil

import pytest

import effortgate
from clients.bills import assert_billed, claude_code_total, gptme_total, list_price_of_sonnet_4_6
from clients.mock_api import Step, Tokens
from clients.pinned import CLAUDE_CODE, CLIENTS, CODEX, COPILOT, GPTME, OPENCODE, PI
from support import only_session

DEAR = Tokens(100_000, 20_000, 0, 0)
PARENT = "bbbbbbbb-0000-4000-8000-000000000000"
FORK = "aaaaaaaa-0000-4000-8000-000000000000"  # so that `import` meets the fork first


def resume(client, session_id, prompt):
    """The user's own command, at another effort than the session began with."""
    if client is CLAUDE_CODE:
        return client.command(prompt, "--resume", session_id, "--model", client.model, "--effort", "max")
    if client is CODEX:
        return client.command(prompt, "-m", client.model, "-c", "model_reasoning_effort=xhigh", "resume", session_id)
    if client is PI:
        return client.command(prompt, "--model", client.model, "--thinking", "max", "--session", session_id)
    if client is OPENCODE:
        return client.command(prompt, "-m", f"anthropic/{client.model}", "--variant", "max", "-s", session_id)
    if client is COPILOT:
        return client.command(prompt, "--model", client.model, "--reasoning-effort", "max", f"--resume={session_id}")
    return client.command(prompt, "-m", f"anthropic/{client.model}", "--name", session_id)


def dear_prompt(api, client, name):
    return api.prompt(name, Step(text=client.last_reply.text, tokens=DEAR))


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_resume_adds_to_its_session(client, machine, api):
    machine.effortgate(*client.run(), *client.command(api.prompt("first", client.last_reply)))
    machine.call(*resume(client, only_session().session_id, dear_prompt(api, client, "second"))).check_returncode()
    machine.effortgate("import")
    assert api.requests_of("second")
    assert_billed(machine, only_session())


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_resume_after_the_reward_changes_only_the_total(client, machine, api):
    effortgate.experiment_start(
        "trial", harness=client.harness, models=client.model, categories="code", control="high", treatments="low"
    )

    def seen():
        readout = effortgate.gate("trial")
        arms = [(arm.arm, arm.n, arm.mean_reward, arm.mean_cost_usd, arm.updates) for arm in effortgate.arms()]
        return readout.opened_at, readout.excluded, readout.cells, arms

    prompt = api.prompt("fix", *client.fix(), client.last_reply)
    machine.effortgate(*client.run("--check", "make test"), *client.command(prompt))
    rewarded, seen_before = only_session(), seen()
    (cell,) = effortgate.gate("trial").cells
    assert (rewarded.reward, cell.n_control + cell.n_treatment) == (1, 1)

    dear_then_limited = api.prompt("more", client.shell("ls", tokens=DEAR), Step(status=429))
    assert machine.call(*resume(client, rewarded.session_id, dear_then_limited)).returncode != 0
    machine.effortgate("import")
    session = only_session()
    assert (session.reward, session.status, session.effort) == (1, "completed", rewarded.effort)
    assert seen() == seen_before
    assert session.cost_usd > 5 * rewarded.cost_usd
    assert_billed(machine, session)


def claude_code(machine, prompt, *flags):
    machine.call(*CLAUDE_CODE.command(prompt, "--model", CLAUDE_CODE.model, *flags)).check_returncode()


@pytest.mark.parametrize("imported_between", [False, True], ids=["one-import", "import-after-each"])
def test_claude_codes_fork_of_a_resume_with_both_resumed_later(imported_between, machine, api):
    def turn(name, *flags):
        claude_code(machine, dear_prompt(api, CLAUDE_CODE, name), *flags)
        if imported_between:
            machine.effortgate("import")

    turn("first", "--session-id", PARENT)
    turn("second", "--resume", PARENT)
    inherited = claude_code_total(machine, PARENT)
    turn("fork", "--resume", PARENT, "--fork-session", "--session-id", FORK)
    turn("third", "--resume", PARENT)
    turn("fork_again", "--resume", FORK)
    machine.effortgate("import")
    assert_billed(machine, only_session(session_id=PARENT), api.requests_of("first", "second", "third"))
    forks_own = claude_code_total(machine, FORK) - inherited
    assert_billed(machine, only_session(session_id=FORK), api.requests_of("fork", "fork_again"), forks_own)


def test_claude_codes_fork_under_run_is_not_billed_for_a_parent_that_was_never_imported(machine, api):
    claude_code(machine, dear_prompt(api, CLAUDE_CODE, "first"), "--session-id", PARENT, "--effort", "max")
    command = CLAUDE_CODE.command(api.prompt("fork"), "--resume", PARENT, "--fork-session")
    machine.effortgate(*CLAUDE_CODE.run("--check", "true"), *command)
    fork = only_session(category="code")
    assert (fork.effort, fork.reward) == ("low", 1)
    forks_own = claude_code_total(machine, fork.session_id) - claude_code_total(machine, PARENT)
    assert_billed(machine, fork, api.requests_of("fork"), forks_own)


def test_claude_codes_fork_does_not_inherit_the_cost_of_a_compaction(machine, api):
    summary = Step(text="<summary>Looked.</summary>", tokens=DEAR)
    claude_code(machine, api.prompt("first", CLAUDE_CODE.shell("ls"), Step(), summary), "--session-id", PARENT)
    claude_code(machine, "/compact", "--resume", PARENT)
    claude_code(machine, api.prompt("fork"), "--resume", PARENT, "--fork-session", "--session-id", FORK)
    machine.effortgate("import")
    assert api.requests_of("first")[-1].tokens == DEAR
    assert_billed(machine, only_session(session_id=PARENT), api.requests_of("first"))
    forks_own = claude_code_total(machine, FORK) - claude_code_total(machine, PARENT)
    assert_billed(machine, only_session(session_id=FORK), api.requests_of("fork"), forks_own)


def test_codexs_fork_under_run(machine, api):
    machine.effortgate(*CODEX.run(effort="high"), *CODEX.command(dear_prompt(api, CODEX, "first")))
    parent = only_session().session_id
    machine.effortgate(*CODEX.run(effort="low"), *CODEX.command(api.prompt("fork"), "fork", parent))
    machine.effortgate("import")
    assert [request.effort for request in api.requests] == ["high", "low"]
    assert_billed(machine, only_session(effort="high"), api.requests_of("first"))
    assert_billed(machine, only_session(effort="low"), api.requests_of("fork"))


def test_a_copy_of_gptmes_folder_is_billed_for_its_own_calls(machine, api):
    machine.call(*resume(GPTME, "parent", dear_prompt(api, GPTME, "first"))).check_returncode()
    shutil.copytree(machine.gptme_folder / "parent", machine.gptme_folder / "copy", symlinks=True)  # as `/fork` does
    machine.call(*resume(GPTME, "copy", api.prompt("second", GPTME.last_reply))).check_returncode()
    machine.effortgate("import")
    assert_billed(machine, only_session(session_id="parent"), api.requests_of("first"))
    copys_own = gptme_total(machine, "copy") - gptme_total(machine, "parent")
    assert_billed(machine, only_session(session_id="copy"), api.requests_of("second"), copys_own)


@pytest.mark.parametrize("client", [PI, OPENCODE], ids=str)
def test_a_fork_under_run_costs_only_its_own_calls(client, machine, api):
    machine.effortgate(*client.run(), *client.command(dear_prompt(api, client, "first")))
    parent = only_session().session_id
    flags = ["--fork", parent] if client is PI else ["--session", parent, "--fork", "--format", "json"]
    machine.effortgate(*client.run(effort="high"), *client.command(api.prompt("second"), *flags))
    machine.effortgate("import")
    assert_billed(machine, only_session(effort="low"), api.requests_of("first"))
    own = api.requests_of("second")
    assert_billed(machine, only_session(effort="high"), own, usd=list_price_of_sonnet_4_6(own))
