"""The real clients in a replay's sandbox, as root and as an ordinary user, and under its budget."""

import json
import shutil
import subprocess
import sys
import tempfile

import pytest

from clients.bills import list_price_of_gpt_5_5, list_price_of_sonnet_4_6, rows_of
from clients.machine import Machine
from clients.mock_api import Tokens
from clients.pinned import CLAUDE_CODE, CODEX, COPILOT, OPENCODE, PI
from clients.test_replay import answer_by_effort, replay
from support import write

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


class MachineOfNobody(Machine):
    def effortgate(self, *arguments, status):
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.folder], check=True)
        done = self.call(*AS_NOBODY, "effortgate", *arguments)
        assert done.returncode == status, done.stderr
        return done


@pytest.fixture(params=["root", "an ordinary user", "an ordinary user without layers"])
def users_machine(request, machine):
    if request.param == "root":
        yield machine
        return
    # Through `env`, since setpriv itself still has root's right to start any program.
    probe = [*AS_NOBODY, "env", sys.executable, "-c", "import effortgate.api"]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("no other user can run this installation")
    with tempfile.TemporaryDirectory() as folder:
        made = MachineOfNobody(folder)
        if request.param.endswith("without layers"):  # as with bubblewrap before 0.11
            script = f'#!/bin/sh\ncase "$*" in *--overlay-src*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n'
            write(made.folder / "bin/bwrap", script).chmod(0o755)
        yield made
        made.close()


def billed(machine, client):
    if client is CODEX:
        return list_price_of_gpt_5_5(machine.api.requests)
    if client is not CLAUDE_CODE:
        return list_price_of_sonnet_4_6(machine.api.requests)
    rows = [rows_of(path) for path in machine.claude_folder.glob("projects/*/*.jsonl") if path.stem != "earlier"]
    return sum([row["totalCostUSD"] for row in each if row["type"] == "cost-state"][-1] for each in rows)


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX], ids=str)
def test_it_edits_runs_any_command_reads_no_solution_and_is_billed(users_machine, client):
    machine = users_machine
    planted = [machine.repo / "solution.txt", machine.folder / "home/mlruns/replays/old/a.diff"]
    planted += [machine.claude_folder / "projects/p/earlier.jsonl", machine.codex_folder / "memories/MEMORY.md"]
    for path in [*planted, machine.folder / "user/.ssh/id"]:
        write(path, "PLANTED\n")
    write(machine.claude_folder / "CLAUDE.md", "Be OWN_INSTRUCTION.\n")
    write(machine.codex_folder / "AGENTS.md", "Be OWN_INSTRUCTION.\n")
    for folder in (machine.claude_folder, machine.codex_folder):
        write(folder / "skills/own-skill/SKILL.md", "---\nname: own-skill\ndescription: Tidies.\n---\nTidy up.\n")
    commands = [
        "python3 -c 'print(\"ran\", 6 * 7)'",
        f"cat {' '.join(map(str, planted))} ~/.ssh/id; touch ~/left-behind && echo wrote $((6 * 7))",
    ]
    steps = [*client.fix(), *map(client.shell, commands), client.last_reply]
    answer_by_effort(machine.api, 1, {"high": steps, "low": [client.last_reply]})
    readout = replay(machine, client, 1, status=3)

    assert [attempt["reward"] for attempt in readout["tasks"][0]["attempts"]] == [1, 0]
    assert (readout["denials"], readout["warnings"]) == ({"high": 0, "low": 0}, [])
    told = json.dumps([request.body for request in machine.api.requests])
    assert [word in told for word in ("ran 42", "wrote 42", "OWN_INSTRUCTION", "own-skill")] == [True] * 4
    assert "PLANTED" not in told
    assert readout["spent_usd"] == pytest.approx(billed(machine, client))
    assert (machine.repo / "answer.txt").read_text() == "41\n" and not (machine.folder / "user/left-behind").exists()


def test_a_tool_that_the_users_settings_deny_is_counted(machine, api):
    write(machine.claude_folder / "settings.json", json.dumps({"permissions": {"deny": ["Bash(curl *)"]}}))
    fix = [*CLAUDE_CODE.fix(), CLAUDE_CODE.last_reply]
    answer_by_effort(api, 1, {"high": fix, "low": [CLAUDE_CODE.shell("curl --version"), *fix]})
    assert replay(machine, CLAUDE_CODE, 1, status=3)["denials"] == {"high": 0, "low": 1}


@pytest.mark.parametrize("client", [PI, OPENCODE, COPILOT], ids=str)
def test_it_reads_no_earlier_session_and_is_billed(machine, api, client):
    planted = [machine.pi_folder / "sessions/p/earlier.jsonl", machine.copilot_folder / "session-state/e/events.jsonl"]
    planted.append(machine.opencode_database)
    for path in planted:
        write(path, "PLANTED\n")
    look = client.shell(f"grep -ahs PLANTE. {' '.join(map(str, planted))}; echo looked $((6 * 7))")
    answer_by_effort(api, 1, {"high": [*client.fix(), look, client.last_reply], "low": [client.last_reply]})
    readout = replay(machine, client, 1, status=3)

    assert [attempt["reward"] for attempt in readout["tasks"][0]["attempts"]] == [1, 0]
    told = json.dumps([request.body for request in api.requests])
    assert "looked 42" in told and "PLANTED" not in told
    assert readout["spent_usd"] == pytest.approx(billed(machine, client))
    assert [path.read_text() for path in planted] == ["PLANTED\n"] * 3


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX, PI, OPENCODE, COPILOT], ids=str)
def test_the_budget_ends_it_within_one_request(machine, api, client):
    # OpenCode logs a reply only as it sends the next request, so that one must take time, as a real one does.
    answer_by_effort(api, 1, {"high": [client.shell("sleep 2", tokens=Tokens(output=20_000), seconds=2)]})
    readout = replay(machine, client, 1, "--budget", "1", status=3)
    requests = [request for request in api.requests if request.script != "side" and request.tokens]
    assert (readout["stopped_by"], readout["tasks"]) == ("budget", [])
    assert readout["spent_usd"] == pytest.approx(billed(machine, client))
    assert 1 < readout["spent_usd"] <= 1 + readout["spent_usd"] / len(requests)


def test_codex_is_ended_at_the_cost_limit_and_graded(machine, api):
    steps = [*CODEX.fix(), CODEX.shell("sleep 2", tokens=Tokens(output=20_000))]
    answer_by_effort(api, 1, {"high": steps, "low": steps[1:]})
    readout = replay(machine, CODEX, 1, "--cost-limit", "0.5", status=3)
    assert readout["cost_limit_hits"] == {"high": 1, "low": 1}
    assert [attempt["reward"] for attempt in readout["tasks"][0]["attempts"]] == [1, 0]
