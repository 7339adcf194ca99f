"""A replay reaches a verdict with the real clients, on the commands that it builds for them."""

import json

import pytest

import effortgate
from clients.mock_api import Step
from clients.pinned import CLAUDE_CODE, CLIENTS, CODEX


def write_tasks(machine, count):
    """Each task plays a script of its own."""
    task = '[[repository.task]]\nid = "t{0}"\nstart = "main"\nprompt = "Fix the answer. CASE:t{0}"\n'
    path = machine.folder / "tasks.toml"
    head = 'version = 1\n[[repository]]\npath = "repo"\ncheck = "make test"\n'
    path.write_text(head + "".join(task.format(number) for number in range(count)))
    return path


def answer_by_effort(api, count, steps_at):
    """Give each task's attempt at an effort the steps for that effort, whichever arm comes first."""
    api.scripts |= {f"t{number}": [Step()] for number in range(count)}
    receive = api.receive

    def receive_by_effort(body):
        request, step = receive(body)
        if request.script == "side":
            return request, step
        earlier = [other for other in api.requests_of(request.script) if other.effort == request.effort]
        steps = steps_at[request.effort]
        return request, steps[min(len(earlier), len(steps)) - 1]

    api.receive = receive_by_effort


def replay(machine, client, count, *options, status):
    arms = ["--harness", client.harness, "--model", client.model, "--control", "high", "--treatment", "low"]
    command = ["replay", "run", "trial", "--tasks", write_tasks(machine, count), *arms, "--budget", "20", *options]
    return json.loads(machine.effortgate(*command, "--yes", "--json", status=status).stdout)


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX], ids=str)
def test_a_large_loss_is_found(machine, api, client):
    answer_by_effort(api, 9, {"high": [*client.fix(), client.last_reply], "low": [client.last_reply]})
    readout = replay(machine, client, 9, "--jobs", "2", status=0)

    (cell,) = readout["cells"]
    assert (readout["stopped_by"], cell["verdict"], cell["n_tasks"], cell["tasks_lost"]) == ("verdict", "worse", 7, 7)
    assert cell["cost_ratio"] == pytest.approx(1 / (len(client.fix()) + 1))
    sessions = effortgate.sessions()
    assert readout["spent_usd"] == pytest.approx(sum(session.cost_usd or 0 for session in sessions))
    assert {session.effort_source for session in sessions if session.reward is not None} == {"transcript"}
    assert not any(attempt["reached_checkout"] for task in readout["tasks"] for attempt in task["attempts"])
    assert machine.call("git", "status", "--porcelain").stdout == ""


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_the_agent_may_edit_and_run_the_tests(machine, api, client):
    steps = [*client.fix(), client.shell("make test"), client.last_reply]
    answer_by_effort(api, 1, {"high": steps, "low": steps})
    readout = replay(machine, client, 1, status=3)
    assert (readout["stopped_by"], readout["warnings"]) == ("tasks", [])
    assert [attempt["reward"] for attempt in readout["tasks"][0]["attempts"]] == [1, 1]
    assert "grep -qx 42" in json.dumps(api.requests_of("t0")[-1].body), "the agent could not run the tests"


def test_a_hit_of_the_cost_limit_is_graded_and_reported(machine, api):
    endless = [CLAUDE_CODE.shell("make test")]
    answer_by_effort(api, 1, {"high": endless, "low": endless})
    readout = replay(machine, CLAUDE_CODE, 1, "--cost-limit", "0.01", status=3)
    assert readout["cost_limit_hits"] == {"high": 1, "low": 1}
    assert [attempt["reward"] for attempt in readout["tasks"][0]["attempts"]] == [0, 0]


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX], ids=str)
def test_a_refused_login_stops_it_at_the_first_attempt(machine, api, client):
    answer_by_effort(api, 3, {"high": [Step(status=401)]})
    readout = replay(machine, client, 3, "--jobs", "4", status=3)
    assert (readout["stopped_by"], readout["excluded"]) == ("agent_failed", {"infra_failure": 1})
