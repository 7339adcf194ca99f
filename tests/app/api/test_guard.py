import json
import random
import subprocess
from pathlib import Path

import pytest

import effortgate
from support import EFFORTGATE, PARENT, at, cli, cli_json, journal, log, only_session, runs_in, start, write


def point(name, reward=0.5, progress=0.5, **more):
    return {"checkpoint_id": name, "reward": reward, "progress": progress, "cost": 1, "forecloses": False} | more


@pytest.mark.parametrize(("middle", "status"), [({}, 0), ({"progress": 0}, 3), ({"forecloses": True}, 4)])
def test_the_exit_status_is_the_gravest_and_the_output_verifies(middle, status):
    write("c.jsonl", [point("a"), point("b", **middle), point("c")])
    write("receipts.json", cli("guard", "check", "c.jsonl", "--json", status=status).stdout)
    assert cli_json("guard", "verify", "receipts.json")["entries"] == 3
    write("receipts.json", Path("receipts.json").read_text().replace('"checkpoint_id": "b"', '"checkpoint_id": "x"'))
    assert "Entry 2" in cli("guard", "verify", "receipts.json", status=1).stdout


def test_standard_input_is_answered_line_by_line():
    with subprocess.Popen(
        [EFFORTGATE, "guard", "check", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for given, word in ((point("a"), "PROCEED"), (point("b", progress=0), "FLAG")):
            print(json.dumps(given), file=process.stdin, flush=True)
            assert word in process.stdout.readline()
        process.stdin.close()
        assert process.wait() == 3


def test_a_bad_line_stores_nothing():
    write("c.jsonl", [point("a"), point("b", reward=float("nan"))])
    assert "c.jsonl:2: reward nan" in cli("guard", "check", "c.jsonl", "--session-id", "s", status=1).stderr
    assert effortgate.sessions() == []


def test_checkpoints_reach_mlflow_and_only_progress_is_learned(mlflow):
    points = [point("a", 0.2, 0.2), point("b", 0.9, -0.1)]
    effortgate.guard_check(points[:1], session_id="s")
    log("s", effort="medium", journal=write("j.md", journal(7)), ended_at=at())
    assert effortgate.guard_check(points, session_id="s") == effortgate.guard_check(points, session_id="s")
    assert (only_session().reward, only_session().reward_source) == (0, "checkpoints")
    assert {(arm.mean_reward, arm.flagged_share) for arm in effortgate.arms() if arm.arm == PARENT} == {(0, 1)}
    start(since=at())
    start("by-journal", since=at(), reward_source="journal")
    assert (effortgate.gate("trial").cells[0].flagged_treatment, effortgate.gate("by-journal").excluded) == (
        1,
        {"guard_flagged": 1},
    )

    effortgate.sync()
    (run,) = runs_in(mlflow)
    series = [
        [m.value for m in mlflow.get_metric_history(run.info.run_id, f"checkpoint_{name}")]
        for name in ("reward", "progress")
    ]
    assert (run.data.tags["guard_verdict"], series) == ("PROXY_DRIFT_DETECTED", [[0.2, 0.9], [0.2, -0.1]])
    assert effortgate.guard_verify(mlflow.download_artifacts(run.info.run_id, "receipts.json", ".")).ok
    assert effortgate.guard_verify(session_id="s").entries == 2
    assert log("s", reward=0.7).reward_source == "explicit"
    with pytest.raises(effortgate.InputError, match="already judged"):
        effortgate.Guard("s").check(point("a"))


def test_history_gives_each_kind_its_correlation():
    rng = random.Random(0)
    for index in range(40):
        outcome, noise = rng.random(), rng.random()
        points = [point("a", noise / 10, 0, kind="lint"), point("b", noise / 10 + outcome, outcome, kind="tests")]
        points.append(point("c", points[1]["reward"] + rng.random() / 10, outcome, kind="comments"))
        effortgate.guard_check(points, session_id=f"s{index}", harness="h")
    assert [(k["kind"], k["verified"], k["correlation"] > 0.9) for k in cli_json("guard", "report")] == [
        ("tests", True, True),
        ("comments", False, True),  # it only inherits the reward that the tests paid
        ("lint", False, False),
    ]
    judged = effortgate.guard_check([point(kind, kind=kind) for kind in ("tests", "lint", "new")])
    assert [(j.action, j.receipts["correlation"]["source"], j.receipts["correlation"]["n"]) for j in judged] == [
        ("PROCEED", "history", 40),
        ("FLAG", "history", 40),
        ("PROCEED", "unverified", 0),
    ]


def test_a_faulty_line_in_a_stream_leaves_the_progress_unknown():
    sound = {"checkpoint_id": "a", "reward": 0.5, "progress": 0.5, "cost": 1, "forecloses": False}
    command = "guard", "check", "-", "--session-id", "s", "--harness", "h"
    cli(*command, input="{}", status=1)
    assert effortgate.sessions() == []
    cli(
        *command, input=f"{json.dumps(sound)}\n{json.dumps(sound | {'checkpoint_id': 'b', 'reward': None})}\n", status=1
    )
    assert (only_session().reward, only_session().guard_verdict) == (None, None)
    cli(*command, input=json.dumps(sound | {"checkpoint_id": "b"}))
    assert (only_session().reward, only_session().guard_verdict) == (0.5, "REWARD_ALIGNED")


def test_a_halt_outlasts_another_machines_later_chain(tmp_path):
    point = {"checkpoint_id": "a", "reward": 0.5, "progress": 0.5, "cost": 1}
    for name, forecloses in (("first", True), ("second", False)):
        effortgate.guard_check([point | {"forecloses": forecloses}], session_id="s", harness="h", home=tmp_path / name)
        effortgate.export(f"{name}.jsonl", home=tmp_path / name)
    effortgate.import_(["first.jsonl", "second.jsonl"])
    assert only_session().guard_verdict == "LOCAL_OPTIMUM_LOCKED"
