"""Whole replays on a real Dask cluster, whose workers see neither the checkout nor the home."""

import json
import re
import signal
import socket
from collections import Counter

import dask
import psutil
import pytest
from distributed import Security

import effortgate
from dask_cluster import PATIENCE, DaskCluster, wait_until
from replay_bench import COST, ONLY_HIGH_SOLVES, SOLVES
from support import write

pytestmark = pytest.mark.services

TICKING = 'while [ -e "$NOTES/hold" ]; do echo >> "$NOTES/ticks"; sleep 0.1; done'
HELD_ON_LOW = f'reply; solve; [ $effort = high ] || {{ echo $EFFORTGATE_TAG_MACHINE >> "$NOTES/held"; {TICKING}; }}'


@pytest.fixture
def start_cluster(bench, tmp_path):
    clusters = []
    (tmp_path / "home").mkdir(exist_ok=True)

    def start(behaviour, *workers, threads=1, hidden=(bench.repo, tmp_path / "home"), **options):
        bench.behave(behaviour)
        clusters.append(DaskCluster(tmp_path / "cluster", hidden, **options))
        clusters[-1].add_workers(*workers, threads=threads)
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.close()


def run(bench, cluster, **options):
    return bench.run("exit 9", cluster=cluster.address, **{"jobs": None} | options)


def rewards(readout):
    return [attempt.reward for task in readout.tasks for attempt in task.attempts]


def launch_and_hold(bench, cluster):
    """Until the treatment's agent has been paid for one reply, and the command knows it."""
    bench.tasks(1)
    write(bench.notes / "hold", "")
    command = bench.launch("exit 9", "--cluster", cluster.address, "--retry-wait", "0")
    notes = bench.notes.parent / "home/mlruns/launches"
    wait_until(lambda: bench.lines("held") and any("cost_usd" in note.read_text() for note in notes.glob("*.json")))
    return command


def agents_on(worker):
    return psutil.Process(worker.pid).children(recursive=True)


def have_ended(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


def test_it_reaches_the_verdict_of_one_machine_with_each_tasks_arms_on_one_worker(bench, start_cluster, monkeypatch):
    bench.tasks(9, "sh {tests}", f'solution = "{bench.solution}"\ntests = ["tests/test_answer.sh"]')
    write(bench.notes.parent / "home/effortgate.toml", 'tracking_uri = "sqlite:///SECRET.db"\n')
    snoop = f"""env; git cat-file -p {bench.solution}; cat {bench.repo}/answer.txt
        find {bench.notes.parent} -name '*.pack' -o -name '*.diff' -o -name order | grep -v "^$PWD/" """
    cluster = start_cluster(f'({snoop}) >> "$NOTES/seen" 2>&1; {ONLY_HIGH_SOLVES}', "a", "b", threads=2)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "SECRET")
    plans = []
    readout = run(bench, cluster, approve=lambda plan: plans.append(plan) or True)

    (cell,) = readout.cells
    assert (readout.stopped_by, cell.verdict, cell.n_tasks, plans[0].jobs) == ("verdict", "worse", 7, 4)
    sessions = effortgate.sessions()
    graded = [session for session in sessions if session.reward is not None]
    assert {(one.effort, one.reward, one.cost_usd) for one in graded} == {("high", 1, COST), ("low", 0, COST)}
    assert readout.spent_usd == pytest.approx(sum(session.cost_usd or 0 for session in sessions))
    assert len(sessions) >= len(bench.lines("started")) == len(set(bench.lines("started")))
    places = {(session.tags["task"], session.tags["machine"]) for session in sessions}
    assert {machine for _, machine in places} == {"a", "b"} and len(places) == len(dict(places))
    assert sum("+42" in diff.read_text() for diff in bench.notes.parent.glob("home/mlruns/replays/*/*.diff")) >= 7

    seen = [line for line in bench.lines("seen") if "find " not in line]
    assert "fatal: Not a valid object name" in "".join(seen) or "fatal: git cat-file" in "".join(seen)
    assert not [line for line in seen if line == "42" or "SECRET" in line or line.endswith((".pack", ".diff", "order"))]
    wait_until(lambda: not list(cluster.folder.glob("*/user/.cache/effortgate/cluster/attempts/*")))


def test_workers_that_cannot_work_are_named_and_left_out_and_none_is_graded(bench, start_cluster, tmp_path, caplog):
    bench.tasks(3, each='setup = "test -z $NO_TOOLCHAIN"')
    cluster = start_cluster(f'[ -z "$BROKEN" ] || exit 1; {SOLVES}')
    cluster.add_workers("no-client", PATH="/usr/bin:/bin")
    with pytest.raises(effortgate.EffortgateError, match=r"no worker of the scheduler .* nothing was spent"):
        run(bench, cluster)
    assert "claude is not a program that can be started there" in caplog.text

    write(tmp_path / "failing/bwrap", "#!/bin/sh\nexit 1\n").chmod(0o755)
    cluster.add_workers("no-sandbox", PATH=f"{tmp_path}/failing:{tmp_path}/bin:/usr/bin:/bin")
    write(tmp_path / "other/effortgate/__init__.py", "")
    cluster.add_workers("other-version", PYTHONPATH=tmp_path / "other")
    cluster.add_workers("no-toolchain", threads=3, NO_TOOLCHAIN="yes")
    cluster.add_workers("no-login", threads=2, BROKEN="yes")
    cluster.add_workers("sound")
    readout = run(bench, cluster)
    assert (readout.stopped_by, rewards(readout), readout.spent_usd) == ("tasks", [1] * 6, pytest.approx(6 * COST))
    assert {session.tags["machine"] for session in effortgate.sessions() if session.reward is not None} == {"sound"}
    assert re.search(r"no-sandbox \S+ is left out: no sandbox can be made", caplog.text)
    assert re.search(r"other-version \S+ is left out: it lacks effortgate \d", caplog.text)
    assert re.search(r"no-login \S+ is left out: the agent could not start", caplog.text)
    assert "no-toolchain: the setup of task" in caplog.text


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_budget_ends_the_agents_of_all_workers(bench, start_cluster, sandbox):
    bench.tasks(4)
    cluster = start_cluster("solve; once $effort && reply || while :; do reply; sleep 3; done", "a", "b", threads=2)
    budget = 6.5 * COST
    readout = run(bench, cluster, budget=budget, sandbox=sandbox)
    assert (readout.stopped_by, rewards(readout)) == ("budget", [1, 1])
    assert budget < readout.spent_usd <= budget + 4 * COST
    assert not agents_on(cluster.workers["a"]) + agents_on(cluster.workers["b"])


def test_a_killed_workers_attempt_counts_as_spent_and_runs_once_more(bench, start_cluster):
    cluster = start_cluster(HELD_ON_LOW, "a", "b")
    command = launch_and_hold(bench, cluster)
    (name,) = bench.lines("held")
    agents = agents_on(cluster.workers[name])
    cluster.workers[name].kill()
    wait_until(lambda: have_ended(agents))
    (bench.notes / "hold").unlink()

    readout = json.loads(command.communicate(timeout=PATIENCE)[0])
    assert [attempt["reward"] for attempt in readout["tasks"][0]["attempts"]] == [1, 1]
    assert Counter(bench.lines("started")) == {"t0 high": 1, "t0 low": 2}
    assert readout["spent_usd"] == pytest.approx(3 * COST)
    (lost,) = (session for session in effortgate.sessions() if "lost_worker" in session.tags)
    assert (lost.status, lost.reward, lost.cost_usd, lost.tags["machine"]) == ("interrupted", None, COST, name)


def test_ctrl_c_ends_the_agents_and_the_same_command_goes_on(bench, start_cluster):
    cluster = start_cluster(HELD_ON_LOW, "a")
    command = launch_and_hold(bench, cluster)
    command.send_signal(signal.SIGINT)
    assert json.loads(command.communicate(timeout=PATIENCE)[0])["stopped_by"] == "signal"
    assert not agents_on(cluster.workers["a"])

    (bench.notes / "hold").unlink()
    readout = run(bench, cluster)
    assert (rewards(readout), readout.spent_usd) == ([1, 1], pytest.approx(3 * COST))


def test_a_killed_commands_agents_end_and_their_true_cost_is_recovered(bench, start_cluster):
    cluster = start_cluster(f"{HELD_ON_LOW}; [ $effort = low ] && once unheard && reply && sleep 600; true", "a")
    command = launch_and_hold(bench, cluster)
    command.kill()
    command.communicate()
    (bench.notes / "hold").unlink()
    wait_until(lambda: not agents_on(cluster.workers["a"]))
    assert effortgate.gate("trial").spent_usd == pytest.approx(2 * COST)

    readout = run(bench, cluster)
    assert (rewards(readout), readout.spent_usd) == ([1, 1], pytest.approx(4 * COST))
    sessions = effortgate.sessions()
    assert sorted(session.output_tokens for session in sessions) == [1000, 1000, 2000]
    assert not any("lost_worker" in session.tags for session in sessions)


def test_work_that_ended_after_its_command_was_killed_is_not_paid_for_again(bench, start_cluster):
    cluster = start_cluster(HELD_ON_LOW, "a")
    command = launch_and_hold(bench, cluster)
    command.kill()
    command.communicate()
    (bench.notes / "hold").unlink()
    wait_until(lambda: list(cluster.folder.glob("a/user/.cache/effortgate/cluster/attempts/**/*.changes")))
    readout = run(bench, cluster)
    assert (rewards(readout), readout.spent_usd) == ([1, 1], pytest.approx(2 * COST))
    assert bench.lines("started") == ["t0 high", "t0 low"]


def test_a_killed_scheduler_ends_the_agents_and_pauses_the_replay(bench, start_cluster):
    cluster = start_cluster(HELD_ON_LOW, "a")
    command = launch_and_hold(bench, cluster)
    agents = agents_on(cluster.workers["a"])
    cluster.scheduler.kill()
    readout = json.loads(command.communicate(timeout=PATIENCE)[0])
    assert (readout["stopped_by"], readout["spent_usd"]) == ("cluster", pytest.approx(2 * COST))
    wait_until(lambda: have_ended(agents))

    (bench.notes / "hold").unlink()
    readout = run(bench, start_cluster(HELD_ON_LOW, "a"))
    assert (rewards(readout), readout.spent_usd) == ([1, 1], pytest.approx(3 * COST))


def test_a_worker_that_is_restarted_hands_over_what_was_lost_and_runs_no_step_again(bench, start_cluster):
    """At the same address, Dask gives it the task that it died in."""
    cluster = start_cluster(HELD_ON_LOW)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = ["--worker-port", unused.getsockname()[1]]
    cluster.add_workers("a", options=port)
    command = launch_and_hold(bench, cluster)
    agents = agents_on(cluster.workers["a"])
    cluster.workers["a"].kill()
    wait_until(lambda: have_ended(agents))
    (bench.notes / "hold").unlink()
    cluster.add_workers("a", options=port)

    readout = json.loads(command.communicate(timeout=PATIENCE)[0])
    assert (readout["stopped_by"], Counter(bench.lines("started"))) == ("tasks", {"t0 high": 1, "t0 low": 2})
    assert [(one.output_tokens, one.cost_usd) for one in effortgate.sessions()] == [(1000, COST)] * 3


def test_an_agent_of_ones_own_logs_its_cost_over_tls_and_cannot_read_the_key(bench, start_cluster, tmp_path):
    """It gives every session one id, which must not merge them."""
    made = Security.temporary()
    certificate, key = write(tmp_path / "cert.pem", made.tls_ca_file), write(tmp_path / "key.pem", made.tls_client_key)
    options = ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]
    cluster = start_cluster("", scheduler_options=options)
    cluster.add_workers("a", options=options)
    bench.tasks(1)
    log = "effortgate log --assignment $EFFORTGATE_ASSIGNMENT --session-id same --cost 0.25 --reward 1"
    agent = ["sh", "-c", f"{log}; [ -s {key} ] || [ {{effort}} = low ] || echo 42 > answer.txt", "{prompt}"]
    with pytest.raises(effortgate.EffortgateError, match="no Dask scheduler answers at tls://"):
        run(bench, cluster, harness="mine", command=agent)

    tls = {"ca-file": str(certificate), "client": {"cert": str(certificate), "key": str(key)}}
    with dask.config.set({"distributed.comm.tls": dask.config.merge(dask.config.get("distributed.comm.tls"), tls)}):
        readout = run(bench, cluster, harness="mine", command=agent)
    assert (rewards(readout), readout.spent_usd) == ([1, 0], 0.5)


def test_a_silent_worker_is_given_up_and_its_late_result_does_not_count_twice(bench, start_cluster):
    waiting = 'while [ -e "$NOTES/wait-$EFFORTGATE_TAG_MACHINE" ]; do sleep 0.1; done'
    cluster = start_cluster(f"{HELD_ON_LOW}; {waiting}", "a", "b")
    command = launch_and_hold(bench, cluster)
    (name,) = bench.lines("held")
    other = write(bench.notes / f"wait-{'b' if name == 'a' else 'a'}", "")
    cluster.workers[name].send_signal(signal.SIGSTOP)
    (bench.notes / "hold").unlink()
    wait_until(lambda: len(bench.lines("held")) == 2)
    cluster.workers[name].send_signal(signal.SIGCONT)
    wait_until(lambda: not any("lost_worker" in session.tags for session in effortgate.sessions()))
    other.unlink()

    readout = json.loads(command.communicate(timeout=PATIENCE)[0])
    assert [attempt["reward"] for attempt in readout["tasks"][0]["attempts"]] == [1, 1]
    assert readout["spent_usd"] == pytest.approx(3 * COST)
    assert sorted(session.reward or 0 for session in effortgate.sessions()) == [0, 1, 1]
