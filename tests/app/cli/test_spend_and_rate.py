import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from support import at, cli, log, only_session, prompt, reply, write


def invoke(*arguments, typed=None):
    return CliRunner().invoke(root, arguments, input=typed, catch_exceptions=False)


def transcript(folder, session, minute=0, model="claude-sonnet-4-6"):
    rows = [
        prompt(session, minute, f"Fix \x1b[2J{session}"),
        reply(session, session, minute + 1, model=model, effort="xhigh"),
    ]
    return write(folder / "claude/projects/shop" / f"{session}.jsonl", rows)


def test_import_ends_with_the_spend_and_a_command_that_works(tmp_path):
    transcript(tmp_path, "a")
    transcript(tmp_path, "b", model="house-model")
    printed = invoke("import").stdout
    assert "2 sessions cost at least $0.00045" in printed
    assert '[prices."house-model"]' in printed
    tune, command = [line for line in printed.splitlines() if line.strip().startswith("effortgate ")]
    assert tune.strip() == "effortgate tune --control claude-code:claude-sonnet-4-6@xhigh --budget 100"
    assert invoke(*shlex.split(command)[1:]).exit_code == 0
    assert [(found.control, found.treatments) for found in effortgate.experiment_list()] == [("xhigh", ["high"])]


def test_spend_covers_what_a_resumed_session_cost_after_its_cut():
    work = [prompt("s"), reply("s", "m1")]
    effortgate.log(transcript=write("s.jsonl", work), reward=1)
    effortgate.import_(write("s.jsonl", [*work, prompt("s", 5), reply("s", "m2", 6)]))
    log(cost=5, ended_at=at(days=9))
    spent = json.loads(invoke("spend", "--by", "project", "--until", "2026-03-02", "--json").stdout)
    assert (spent["total_usd"], spent["groups"][0]["project"]) == (0.0009, "/work/shop")


@pytest.mark.parametrize(("rating", "reward"), [(1, 0), (4, 0.75), (5, 1)])
def test_a_rating_goes_to_the_session_that_ended_last(rating, reward):
    log("last", ended_at=at(9))
    log("earlier", ended_at=at(1))
    log("future", ended_at=datetime.now(UTC) + timedelta(hours=2))
    effortgate.log(reward=1)
    session = effortgate.rate(rating, category="docs")
    assert (session.session_id, session.reward, session.category) == ("last", reward, "docs")


@pytest.mark.parametrize("rating", [0, 6, 2.5])
def test_a_rating_off_the_scale_is_refused(rating):
    log()
    with pytest.raises(effortgate.InputError, match="the rating"):
        effortgate.rate(rating)


def test_an_old_session_is_not_rated_in_place_of_one_that_is_not_logged(tmp_path):
    log("old", ended_at=at())
    transcript(tmp_path, "new", 9)
    with pytest.raises(effortgate.InputError, match="effortgate import"):
        effortgate.rate(4)
    effortgate.import_()
    assert effortgate.rate(4).session_id == "new"


def test_the_walk_shows_each_session_but_its_effort_only_once_rated(tmp_path, home):
    for minute, session in enumerate("abc"):
        transcript(tmp_path, session, minute)
    effortgate.import_()
    shown = invoke("rate", typed="s\nc\nbugs\n2\n").stderr
    skipped, rated, last = shown.split("\nSession ")[1:]
    assert ("Fix" in skipped, "a private reply" in skipped, "\x1b" in shown) == (True, True, False)
    assert ("xhigh" in skipped + last, rated.index("xhigh") > rated.rindex("Rate it")) == (False, True)
    assert [(s.reward, s.category) for s in effortgate.sessions()][1:] == [(0.25, "bugs"), (None, "uncategorized")]
    assert not any(b"a private" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize(("typed", "reward"), [("5\n", 1), ("", None)])
def test_run_asks_when_the_agent_exits(agents, typed, reward):
    arm = ["--category", "code", "--arm", "claude-code:claude-sonnet-4-6@xhigh"]
    before, _, after = cli("run", *arm, "--rate", "--", "claude", "-p", "Go", input=typed).stderr.partition("Rate it")
    assert (only_session().reward, "xhigh" in before, "xhigh" in after) == (reward, False, reward is not None)


def test_a_reward_with_nothing_else_points_to_rate():
    assert "effortgate rate" in cli("log", "--reward", "1").stderr
