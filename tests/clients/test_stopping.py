"""A timeout, Ctrl-C, a killed `run`, and several runs at once."""

import threading
from contextlib import suppress

import psutil
import pytest

import effortgate
from clients.bills import assert_billed
from clients.machine import PATIENCE, finish
from clients.mock_api import Step, Tokens
from clients.pinned import CLAUDE_CODE, CLIENTS, GPTME, OPENCODE
from clients.terminal import CTRL_C, Terminal
from support import eventually, only_session

CHECK = ("--check", "make test")


def never_answered():
    return Step(wait_for=threading.Event())


def hangs_after_fixing(api, client, name="fix", first=()):
    """A prompt, and a function that says whether the client has come to the request that hangs."""
    steps = [*first, *client.fix(), never_answered()]
    return api.prompt(name, *steps), lambda: len(api.requests_of(name)) == len(steps)


def still_working_in(machine):
    """Every process that has this test's repository as its folder, however it was detached."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(machine.repo):
                found.append(process.cmdline())
    return found


def run_to_timeout(machine, client, first=(), flags=()):
    """Try longer timeouts until one leaves a slow machine time to come to the request that hangs."""
    for seconds in (4, 10, 30, 90):
        name = f"in_{seconds}"
        (machine.repo / "answer.txt").write_text("41\n")
        prompt, is_hanging = hangs_after_fixing(machine.api, client, name, first)
        options = client.run(*CHECK, "--timeout", seconds, "--tag", f"attempt={name}")
        machine.effortgate(*options, *client.command(prompt, *flags), status=124)
        if is_hanging():
            return only_session(tags={"attempt": name}), machine.api.requests_of(name)
    raise AssertionError("the client never came to the request that hangs")


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_timeout_is_checked_and_billed(client, machine):
    session, requests = run_to_timeout(machine, client)
    assert (session.status, session.reward, session.effort) == ("timeout", 1, "low")
    assert_billed(machine, session, requests)
    assert still_working_in(machine) == []


def test_what_the_agent_detached_does_not_outlive_the_timeout(machine):
    (machine.repo / "serve").write_text("setsid -f env -i sleep 300 >/dev/null 2>&1 && touch started\n")
    run_to_timeout(machine, CLAUDE_CODE, [CLAUDE_CODE.shell("sh serve")], ["--allowedTools", "Bash(sh serve)"])
    assert (machine.repo / "started").exists()
    assert still_working_in(machine) == []


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_ctrl_c_is_billed_but_not_checked(client, machine, api):
    prompt, is_hanging = hangs_after_fixing(api, client)
    terminal = Terminal(machine, "effortgate", *client.run(*CHECK), *client.command(prompt))
    eventually(is_hanging, PATIENCE)
    terminal.press(CTRL_C)
    assert terminal.exit_status() == 130, terminal.last_words
    session = only_session()
    assert (session.status, session.reward, session.effort, session.running) == ("interrupted", None, "low", False)
    # On a terminal gptme also asks for a title, and logs that nowhere.
    titles = [request for request in api.requests if client is GPTME and "conversation titles" in str(request.body)]
    assert_billed(machine, session, [request for request in api.requests if request not in titles])
    assert still_working_in(machine) == []


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_reply_whose_tool_is_cut_short_is_billed_or_said_to_be_missing(client, machine, api):
    prompt = api.prompt("work", *client.fix(), client.shell("sleep 2; touch started; sleep 300"))
    flags = ["--allowedTools", "Bash"] if client is CLAUDE_CODE else []
    run = machine.start("effortgate", *client.run(), *client.command(prompt, *flags))
    eventually(lambda: (machine.repo / "started").exists() or run.poll() is not None, PATIENCE)
    assert run.poll() is None, finish(run)
    run.terminate()
    finish(run)
    session = only_session()
    if client in (GPTME, OPENCODE):
        assert session.cost_uncertain and "cut short" in session.notes[0]
    else:
        assert_billed(machine, session)


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_killed_run_takes_its_agent_along_and_keeps_the_assignment(client, machine, api):
    prompt, is_hanging = hangs_after_fixing(api, client)
    run = machine.start("effortgate", *client.run(*CHECK), *client.command(prompt))
    eventually(is_hanging, PATIENCE)
    run.kill()
    eventually(lambda: not still_working_in(machine), PATIENCE)
    machine.effortgate("import")
    session = only_session()
    assert (session.category, session.selected_effort, session.running) == ("code", "low", False)
    assert session.assignment
    assert_billed(machine, session)


def test_parallel_runs_in_one_folder_each_get_their_own_session(machine, api):
    arms = [(client, effort) for client in CLIENTS for effort in ("low", "high")]
    all_have_started = threading.Barrier(len(arms), timeout=PATIENCE)
    runs = []
    for number, (client, effort) in enumerate(arms, 1):
        reply = Step(text=client.last_reply.text, tokens=Tokens(input=1000 * number), wait_for=all_have_started)
        options = client.run("--score", f"echo {number / 20}", effort=effort)
        runs.append(machine.start("effortgate", *options, *client.command(api.prompt(f"run{number}", reply))))
    for done in map(finish, runs):
        assert done.returncode == 0, done.stderr

    assert len(effortgate.sessions()) == len(arms)
    for number, (client, effort) in enumerate(arms, 1):
        session = only_session(harness=client.harness, effort=effort)
        assert (session.selected_effort, session.reward) == (effort, number / 20)
        assert_billed(machine, session, api.requests_of(f"run{number}"))
