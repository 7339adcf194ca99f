"""An agent's edit makes the check pass, wherever it worked. One that was denied its edits is called out."""

import json
import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import effortgate
from clients.bills import assert_billed
from clients.mock_api import Step
from clients.pinned import CLAUDE_CODE, CLIENTS, CODEX, COPILOT, GPTME, OPENCODE, PI
from support import only_session

ROOT = Path(__file__).parents[2]
CHECK = ("--check", "make test")
UNATTENDED = {" -- claude -p ": CLAUDE_CODE, " -- codex exec ": CODEX, " -- gptme ": GPTME}
UNATTENDED |= {" -- pi -p ": PI, " -- opencode run ": OPENCODE, " -- copilot ": COPILOT}


def commands_in(page):
    """Each `effortgate` command in the page's blocks of code."""
    blocks = [token.content for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]
    return re.findall(r"^(?:\$ )?(effortgate .*)", "".join(blocks).replace("\\\n", ""), re.M)


def documented_runs():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for number, command in enumerate(commands_in(page)):
            for start, client in UNATTENDED.items():
                if command.startswith("effortgate run ") and start in " ".join(command.split()):
                    yield pytest.param(client, command, id=f"{page.stem}-{number}")


def test_the_readmes_own_commands_fix_the_build(machine, api):
    api.scripts["side"] = [*CLAUDE_CODE.fix(), CLAUDE_CODE.shell("make test"), Step()]
    commands = commands_in(ROOT / "README.md")
    (start,) = [command for command in commands if command.startswith("effortgate experiment start ")]
    (run,) = [command for command in commands if command.startswith("effortgate run ")]
    machine.effortgate(*shlex.split(start)[1:])
    machine.effortgate(*shlex.split(run)[1:])

    session = only_session()
    assert (session.reward, session.reward_source, session.status) == (1, "check", "completed")
    assert {request.effort for request in api.requests} == {session.selected_effort} == {session.effort}
    assert "grep -qx 42" in json.dumps(api.requests[-1].body["messages"]), "the agent could not run the tests"
    assert_billed(machine, session)
    (cell,) = effortgate.gate(shlex.split(start)[3]).cells
    assert cell.n_control + cell.n_treatment == 1

    requests_so_far = len(api.requests)
    machine.effortgate(*shlex.split(run)[1:], status=1)  # --must-fail-first: nothing is left to fix
    assert (len(api.requests), len(effortgate.sessions())) == (requests_so_far, 1)


@pytest.mark.parametrize(("client", "command"), list(documented_runs()))
def test_every_documented_run_can_edit_on_fresh_settings(client, command, machine, api, configure):
    configure(f'[routing]\narms = ["{client.arm("low")}"]\n')
    api.scripts["side"] = [*client.fix(), client.last_reply]
    machine.effortgate(*shlex.split(command, comments=True)[1:])
    assert (machine.repo / "answer.txt").read_text() == "42\n"


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_an_edit_earns_the_reward(client, machine, api):
    prompt = api.prompt("fix", *client.fix(), client.last_reply)
    done = machine.effortgate(*client.run(*CHECK, "--must-fail-first"), *client.command(prompt))
    session = only_session()
    assert (session.reward, session.status) == (1, "completed")
    assert "denied" not in done.stderr
    assert_billed(machine, session)


def test_a_claim_of_success_earns_nothing(machine, api):
    prompt = api.prompt("boast", Step(text="Fixed. All tests pass."))
    machine.effortgate(*CLAUDE_CODE.run(*CHECK), *CLAUDE_CODE.command(prompt))
    assert only_session().reward == 0


def test_a_score_is_taken_from_what_the_agent_left(machine, api):
    prompt = api.prompt("fix", *CODEX.fix(), Step())
    machine.effortgate(*CODEX.run("--score", "echo 0.$(cat answer.txt)"), *CODEX.command(prompt))
    assert only_session().reward == 0.42


@pytest.mark.parametrize(
    ("client", "command", "steps", "flag"),
    [
        (CLAUDE_CODE, ["claude", "-p"], CLAUDE_CODE.fix(), "--permission-mode acceptEdits"),
        (CLAUDE_CODE, ["claude", "-p"], [CLAUDE_CODE.shell("echo 42 > answer.txt")], "--permission-mode acceptEdits"),
        (CODEX, ["codex", "exec"], CODEX.fix(), "-s workspace-write"),
        (CODEX, ["codex", "exec"], [CODEX.shell("echo 42 > answer.txt")], "-s workspace-write"),
    ],
    ids=["claude-code-edit", "claude-code-shell", "codex-patch", "codex-shell"],
)
def test_denied_edits_are_called_out_with_the_missing_flag(client, command, steps, flag, machine, api):
    done = machine.effortgate(*client.run(*CHECK), *command, api.prompt("fix", *steps, Step()))
    assert (machine.repo / "answer.txt").read_text() == "41\n"
    assert flag in " ".join(done.stderr.split())
    assert flag in " ".join(machine.effortgate("doctor", status=1).stdout.split())


@pytest.mark.parametrize(
    ("client", "flags"), [(CLAUDE_CODE, ["-w", "side"]), (CODEX, ["--worktree"])], ids=["claude-code", "codex"]
)
def test_the_check_runs_in_the_agents_own_worktree(client, flags, machine, api):
    prompt = api.prompt("fix", *client.fix(), Step())
    machine.effortgate(*client.run(*CHECK), *client.command(prompt, *flags))
    assert (machine.repo / "answer.txt").read_text() == "41\n"
    assert only_session().reward == 1
    assert_billed(machine, only_session())


@pytest.mark.parametrize(("client", "flag"), [(CODEX, "-C"), (GPTME, "--workspace")], ids=str)
def test_the_check_runs_in_the_folder_that_the_command_names(client, flag, machine, api):
    prompt = api.prompt("fix", *client.fix(), client.last_reply)
    machine.effortgate(*client.run(*CHECK), *client.command(prompt, flag, "repo"), cwd=machine.folder)
    assert only_session().reward == 1


def test_the_check_does_not_follow_the_agent_into_a_subfolder(machine, api):
    (machine.repo / "src").mkdir()
    prompt = api.prompt("fix", *CLAUDE_CODE.fix(), CLAUDE_CODE.shell("cd src"), Step())
    machine.effortgate(*CLAUDE_CODE.run(*CHECK), *CLAUDE_CODE.command(prompt))
    assert only_session().reward == 1


@pytest.mark.parametrize("client", [OPENCODE, COPILOT], ids=str)
def test_an_edit_that_nobody_could_allow_is_called_out(client, machine, api):
    command = [word for word in client.command(api.prompt("fix", *client.fix(), Step())) if word != "--allow-all-tools"]
    done = machine.effortgate(*client.run(), *command, env={"OPENCODE_PERMISSION": '{"edit": "ask"}'}, status=None)
    assert (only_session().denied_edits, (machine.repo / "answer.txt").read_text()) == (1, "41\n")
    assert "was denied 1 edit" in done.stderr
