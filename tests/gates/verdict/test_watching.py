"""A verdict goes stale when later sessions contradict it, and everything that advised it then stops."""

import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.gates.replay.readout import read_out
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace import routing
from replay_histories import Story
from support import PARENT, at, codex_start, history, log, only_session, prompt, reply, start, write

OPUS = "claude-opus-5-6"
GOOD = [0.75, 0.85] * 12
ARMS = [f"{PARENT}@high", f"{PARENT}@medium"]


def decided(**definition):
    history({"high": GOOD, "medium": GOOD})
    start(**{"since": at(), "margin": 0.4} | definition)
    first = effortgate.gate("trial")
    assert (first.stale, first.next_step[:10]) == (None, "Use medium")
    return first


def later(rewards, start=1000, **columns):
    history(rewards, start=start, name=f"later-{start}.csv", **columns)


def shown(*arguments):
    return " ".join(CliRunner().invoke(root, arguments, catch_exceptions=False).output.split())


def test_a_fall_ends_the_advice_everywhere_and_the_readout_stays():
    first = decided()
    later({"medium": [0.3] * 100})
    readout = effortgate.gate("trial")
    assert readout.stale == (
        "the mean reward of medium for triage has fallen to 0.30 over 100 later sessions, where the experiment saw 0.80"
    )
    advice = {"stale", "next_step", "client_settings", "pick"}
    assert readout.model_dump(exclude=advice) == first.model_dump(exclude=advice)
    assert (readout.client_settings, readout.model_dump().get("pick")) == ([], None)
    assert effortgate.gate("trial", at=at(900)).stale is None

    (command,) = re.findall("`(.*?)`", readout.next_step)
    pages = [effortgate.report("trial").markdown, effortgate.report().markdown, shown("gate", "trial"), shown("gate")]
    for text in (*pages, shown("doctor")):
        text = " ".join(text.replace("\\", "").split())
        assert "has fallen to 0.30" in text
        assert command.replace(" ", "") in text.replace(" ", "")
        assert not re.search("[Uu]se medium|saves|effortLevel", text)

    assert "Started trial-20260301: effort medium against high, for triage" in shown(*shlex.split(command)[1:])
    assert "stale" not in shown("doctor")
    assert "stale" not in effortgate.report().summary


@pytest.mark.parametrize(
    ("rewards", "columns"),
    [
        ({"medium": [0.7, 0.85] * 100}, {}),
        ({"high": [0.1] * 100}, {}),
        ({"medium": [0.1] * 100}, {"category": "code"}),
        ({"medium": [0.1] * 100}, {"status": "infra_failure"}),
        ({"medium": [0.1] * 15}, {"model": OPUS}),
    ],
    ids=["noise", "another arm", "other work", "an outage", "a few sessions on another model"],
)
def test_what_says_nothing_against_the_pick_leaves_it_standing(rewards, columns):
    first = decided()
    later(rewards, **columns)
    assert effortgate.gate("trial").model_dump() == first.model_dump()


def test_work_that_moves_to_another_model_is_to_be_tested_there():
    decided()
    later({"medium": [None] * 20}, model=OPUS)
    readout = effortgate.gate("trial")
    assert (
        readout.stale
        == f"the work for triage has moved to {OPUS}, which ran 20 of its last 20 sessions and was not tested"
    )
    assert f"--model {OPUS} --control high --treatment medium --category triage --margin 0.4`" in readout.next_step
    later({"medium": [0.8] * 3}, start=2000)
    assert effortgate.gate("trial").stale is None


def test_a_model_that_always_had_a_small_share_of_the_work_has_not_lost_it():
    history({"high": [None] * 150}, name="opus.csv", model=OPUS, ended_at=at(10).isoformat())
    decided()
    later({"high": [None] * 40}, model=OPUS)
    assert effortgate.gate("trial").stale is None
    later({"high": [None] * 45}, start=2000, model=OPUS)
    assert "has moved" in effortgate.gate("trial").stale


def test_only_the_category_that_fell_is_stale():
    history({"high": GOOD, "medium": GOOD}, name="code.csv", category="code")
    decided(categories=["triage", "code"], margin=0.45)
    later({"medium": [0.2] * 60}, category="code")
    readout = effortgate.gate("trial")
    assert readout.next_step.startswith("Use medium for triage. Do not rely on the verdict for code any more.")
    assert "triage" not in readout.stale + readout.next_step.partition("`")[2]
    assert effortgate.report("trial").summary == "Use medium effort for 1 of the 2 kinds of work."
    assert effortgate.report().summary == "Use medium effort for triage."


@pytest.mark.parametrize("tail", [1000, 5])
def test_routing_stops_following_and_says_why(tail, monkeypatch):
    monkeypatch.setattr(routing, "UNCACHED_TAIL", tail)
    start(per_cell=8, margin=0.4)
    for _ in range(16):
        chosen = effortgate.select(category="triage")
        reward = 0.9 if chosen.effort == "medium" else 0.4
        log(assignment=chosen.assignment, effort=chosen.effort, reward=reward, cost=1)

    def choices():
        return [effortgate.select(category="triage", arms=ARMS, seed=seed) for seed in range(3)]

    assert {choice.effort for choice in choices()} == {"medium"}
    for number in range(40):
        log(f"s{number}", effort="medium", reward=0)
    assert {choice.effort for choice in choices()} == {"high"}
    for choice in choices():
        assert f"trial is stale, as {effortgate.gate('trial').stale} (to test again: effortgate exp" in choice.reason
    for number in range(40):  # the rewards were wrong
        log(f"s{number}", reward=0.9)
    assert "advises" in choices()[0].reason


def daily(count, reward, model="gpt-5.5", **facts):
    facts = {"effort": "low", "reward_source": "check", "category": "replay", "harness": "codex"} | facts
    ended = [datetime.now(UTC) + timedelta(minutes=minute) for minute in range(count)]
    return [SessionBrief("s", model=model, reward=reward, ended_at=moment, **facts) for moment in ended]


def test_a_replay_is_held_to_daily_work_with_the_same_kind_of_reward():
    story = Story(80, margin=0.2)
    for task in range(80):
        story.attempt(task, "high", 1, category="replay")
        story.attempt(task, "low", 1, category="replay")
    assert story.readout.next_step.startswith("Use low")
    fallen = read_out(story.history, None, daily(30, 0))
    assert "has fallen to 0.00" in fallen.stale
    assert "`effortgate replay run " in fallen.next_step
    assert read_out(story.history, None, daily(30, 0, reward_source="journal")).stale is None
    moved = read_out(story.history, None, daily(30, None, "gpt-6", category="code"))
    assert moved.stale.startswith("the work has moved to gpt-6")
    assert "`effortgate tune " in moved.next_step


def test_the_clients_version_is_stored_and_shown_when_it_changes():
    effortgate.log(transcript=write("rollout.jsonl", codex_start("c", cli_version="0.177.3")))
    assert only_session(harness="codex").client_version == "0.177.3"

    def ran(name, minute, version, reward):
        rows = [prompt(name, minute, version="1.0.0"), reply(name, name, minute, effort="medium", version=version)]
        return effortgate.log(transcript=write(f"{name}.jsonl", rows), reward=reward, category="triage", cost=1)

    assert ran("old", 20, "2.1.358", 0.8).client_version == "2.1.358"
    decided()
    assert "2.1.358" not in shown("gate", "trial")
    ran("new", 500, "2.2.0", 0.8)
    change = "claude-code was at 2.1.358 then, and is at 2.2.0 now"
    assert change in shown("gate", "trial")
    later({"medium": [0.1] * 40})
    assert effortgate.gate("trial").stale.endswith(f"({change})")
