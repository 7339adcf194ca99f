"""The clients' SessionEnd hooks, and their terminal UIs under `run`."""

import json
import re
from pathlib import Path

import pytest

import effortgate
from clients.bills import assert_billed, claude_code_total, list_price_of_sonnet_4_6
from clients.machine import PATIENCE
from clients.mock_api import Step, Tokens
from clients.pinned import CLAUDE_CODE, CODEX, COPILOT, OPENCODE, PI
from clients.terminal import ENTER, Terminal
from effortgate.tracking.basics.home import Home
from support import eventually, only_session, write

CHECK = ("--check", "make test")


def trust_folder(machine):
    with (machine.codex_folder / "config.toml").open("a") as config:
        config.write(f'\n[projects."{machine.repo}"]\ntrust_level = "trusted"\n')


def trust_hook(terminal):
    """Answer Codex's question as its user would. The trust is stored in this test's CODEX_HOME."""
    terminal.expect("Trust all and continue")
    terminal.press_until("2", "› 2.")
    terminal.press(ENTER)


def wait_for_turns(machine, count):
    """A reply shows on the screen before its turn is over, so ask the client's log."""

    def turns_ended():
        logs = [*machine.claude_folder.glob("projects/*/*.jsonl"), *machine.codex_folder.glob("sessions/**/*.jsonl")]
        return sum(len(re.findall(r'"(?:turn_duration|task_complete)"', log.read_text())) for log in logs)

    eventually(lambda: turns_ended() == count, PATIENCE)


def wait_for_logs(machine, count):
    """Until so many sessions of Pi or Copilot CLI have finished a turn."""

    def finished():
        logs = [*machine.pi_folder.glob("sessions/*/*"), *machine.copilot_folder.glob("session-state/*/events.jsonl")]
        return sum(bool(re.search(r'"stopReason":"stop"|"assistant.turn_end"', log.read_text())) for log in logs)

    eventually(lambda: finished() == count, PATIENCE)


def wait_for_titles(machine, count):
    """Claude Code's terminal UI asks for each session's title on the side, and bills it. A short prompt gets none."""
    logs = machine.claude_folder / "projects"
    eventually(lambda: sum('"ai-title"' in log.read_text() for log in logs.glob("*/*.jsonl")) == count, PATIENCE)


def leave(terminal):
    terminal.submit("/exit")
    assert terminal.exit_status() == 0, terminal.last_words


def hooks_have_finished(machine):
    return not any(Home(machine.folder / "home").inbox.glob("*.json"))


def test_claude_codes_hook_logs_a_session_with_its_whole_bill(machine, api):
    machine.effortgate("hook", "install")
    command = CLAUDE_CODE.command(api.prompt("work"), "--model", "sonnet", "--effort", "high")
    done = machine.call(*command, env={"EFFORTGATE_CATEGORY": "triage"})
    assert (done.returncode, done.stderr) == (0, "")
    eventually(lambda: hooks_have_finished(machine))
    session = only_session()
    assert (session.model, session.effort, session.category) == (CLAUDE_CODE.model, "high", "triage")
    assert_billed(machine, session)

    machine.effortgate("hook", "uninstall")
    machine.call(*command).check_returncode()
    assert len(effortgate.sessions()) == 1


def test_the_hook_and_run_and_import_make_one_session(machine, api):
    machine.effortgate("hook", "install")
    prompt = api.prompt("fix", *CLAUDE_CODE.fix(), Step())
    machine.effortgate(*CLAUDE_CODE.run(*CHECK), *CLAUDE_CODE.command(prompt))
    eventually(lambda: hooks_have_finished(machine))
    machine.effortgate("import")
    assert {arm.arm: arm.updates for arm in effortgate.arms()}[CLAUDE_CODE.arm("low")] == 1
    assert only_session().reward == 1
    assert_billed(machine, only_session())


def test_a_resume_after_a_later_reward_does_not_change_the_arm(machine, api):
    machine.effortgate("hook", "install")
    machine.call(*CLAUDE_CODE.command(api.prompt("first"), "--model", "sonnet", "--effort", "low"))
    eventually(lambda: hooks_have_finished(machine))
    first = only_session()
    machine.effortgate("log", "--session-id", first.session_id, "--reward", 1)
    dear = api.prompt("second", Step(tokens=Tokens(100_000, 20_000, 0, 0)))
    machine.call(*CLAUDE_CODE.command(dear, "--resume", first.session_id, "--model", "sonnet", "--effort", "max"))
    eventually(lambda: hooks_have_finished(machine))
    arm = {arm.arm: arm for arm in effortgate.arms()}[CLAUDE_CODE.arm("low")]
    assert (arm.n, arm.mean_cost_usd) == (1, pytest.approx(first.cost_usd))
    assert_billed(machine, only_session())


def test_codexs_hook_logs_once_it_is_trusted(machine, api):
    trust_folder(machine)
    assert "trust" in machine.effortgate("hook", "install", "--harness", "codex").stdout
    settings = ["-m", CODEX.model, "-c", "model_reasoning_effort=high"]
    machine.call(*CODEX.command(api.prompt("untrusted"), *settings)).check_returncode()
    assert effortgate.sessions() == []

    terminal = Terminal(machine, "codex", "-m", CODEX.model, api.prompt("terminal"))
    trust_hook(terminal)
    wait_for_turns(machine, 2)
    leave(terminal)
    eventually(effortgate.sessions)
    eventually(lambda: hooks_have_finished(machine))
    assert_billed(machine, only_session(), api.requests_of("terminal"))

    machine.call(
        *CODEX.command(api.prompt("exec"), *settings), env={"EFFORTGATE_CATEGORY": "triage"}
    ).check_returncode()
    eventually(lambda: hooks_have_finished(machine))
    session = only_session(category="triage")
    assert (session.harness, session.effort) == ("codex", "high")
    assert_billed(machine, session, api.requests_of("exec"))


def test_interactive_codex_under_run(machine, api):
    trust_folder(machine)
    machine.effortgate("hook", "install", "--harness", "codex")
    prompt = api.prompt("fix", *CODEX.fix(), Step())
    terminal = Terminal(
        machine, "effortgate", *CODEX.run(*CHECK, effort="high"), "codex", "-s", "workspace-write", prompt
    )
    trust_hook(terminal)
    wait_for_turns(machine, 1)
    leave(terminal)
    session = only_session()
    assert {request.effort for request in api.requests_of("fix")} == {"high"}
    assert (session.effort, session.effort_source, session.reward, session.category) == (
        "high",
        "transcript",
        1,
        "code",
    )
    assert_billed(machine, session, api.requests_of("fix"))  # Codex logs its request for a title nowhere


def interactive_claude_code(machine, prompt):
    command = ["claude", "--permission-mode", "acceptEdits", prompt]
    return Terminal(machine, "effortgate", *CLAUDE_CODE.run(*CHECK, effort="high"), *command)


def test_interactive_claude_code_under_run(machine, api):
    terminal = interactive_claude_code(machine, api.prompt("repair", *CLAUDE_CODE.fix(), Step()))
    wait_for_turns(machine, 1)
    wait_for_titles(machine, 1)
    leave(terminal)
    session = only_session()
    assert {request.effort for request in api.requests_of("repair")} == {"high"}
    assert (session.effort, session.reward, session.status) == ("high", 1, "completed")
    assert_billed(machine, session)


def test_the_work_after_a_clear_is_billed_to_the_run(machine, api):
    terminal = interactive_claude_code(machine, api.prompt("first"))
    wait_for_turns(machine, 1)
    wait_for_titles(machine, 1)
    terminal.submit("/clear")
    eventually(lambda: len(list(machine.claude_folder.glob("projects/*/*.jsonl"))) == 2)
    terminal.submit(api.prompt("second", Step(tokens=Tokens(input=50_000))))
    wait_for_turns(machine, 2)
    wait_for_titles(machine, 2)
    leave(terminal)
    logs = machine.claude_folder.glob("projects/*/*.jsonl")
    both_bills = sum(claude_code_total(machine, log.stem) for log in logs)
    session = only_session()
    assert (session.category, session.tags) == ("code", {})
    assert_billed(machine, session, usd=both_bills)
    machine.effortgate("import")
    assert only_session() == session


@pytest.mark.parametrize("client", [PI, OPENCODE, COPILOT], ids=str)
def test_a_hook_logs_a_session_alone_and_agrees_with_run(client, machine, api):
    settings = Path(
        json.loads(machine.effortgate("hook", "install", "--harness", client.harness, "--json").stdout)["settings"]
    )
    flags = ["-m", f"anthropic/{client.model}", "--title", "Alone"] if client is OPENCODE else ["--model", client.model]
    machine.call(*client.command(api.prompt("alone"), *flags), env={"EFFORTGATE_CATEGORY": "triage"}).check_returncode()
    eventually(lambda: hooks_have_finished(machine), PATIENCE)
    assert_billed(machine, only_session(category="triage"))

    machine.effortgate(*client.run(*CHECK), *client.command(api.prompt("fix", *client.fix(), Step())))
    eventually(lambda: hooks_have_finished(machine), PATIENCE)
    assert (len(effortgate.sessions()), only_session(category="code").reward) == (2, 1)
    assert_billed(machine, only_session(category="code"), api.requests_of("fix"))
    assert not Home(machine.folder / "home").hook_failures.exists()

    machine.effortgate("hook", "uninstall", "--harness", client.harness)
    assert not settings.exists() or "effortgate" not in settings.read_text()


@pytest.mark.parametrize(
    ("client", "command", "fresh_start", "end"),
    [(PI, ["pi"], "New session started", "/quit"), (COPILOT, ["copilot", "-i"], "Started a new session", "/exit")],
    ids=["pi", "copilot"],
)
def test_the_work_in_a_new_session_is_billed_to_the_run(client, command, fresh_start, end, machine, api):
    run = [*client.run(), *command, api.prompt("first")]
    assert f"hook install --harness {client}" in machine.effortgate(*run, status=None).stderr
    machine.effortgate("hook", "install", "--harness", client.harness)
    write(machine.copilot_folder / "config.json", json.dumps({"trustedFolders": [str(machine.repo)]}))
    terminal = Terminal(machine, "effortgate", *run)
    wait_for_logs(machine, 1)
    terminal.submit("/new")
    terminal.expect(fresh_start)
    terminal.submit(api.prompt("second", Step(tokens=Tokens(input=50_000))))
    wait_for_logs(machine, 2)
    if client is COPILOT:  # which keeps the first session open, and goes back to it
        terminal.submit(end)
        terminal.expect("CASE:first")
    terminal.submit(end)
    assert terminal.exit_status() == 0, terminal.last_words
    eventually(lambda: hooks_have_finished(machine), PATIENCE)
    machine.effortgate("import")
    work = api.requests_of("first") + api.requests_of("second")
    assert_billed(machine, only_session(), work, usd=list_price_of_sonnet_4_6(work))
