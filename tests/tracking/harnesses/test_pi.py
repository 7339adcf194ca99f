"""Simulated sessions in Pi's format. tests/clients has the client itself."""

from itertools import permutations

import pytest

import effortgate
from effortgate.tracking.harnesses.pi import Pi
from support import at, only_session, write


def header(session="s", minute=0, **more):
    return {"type": "session", "version": 3, "id": session, "timestamp": at(minute).isoformat(), "cwd": "/shop"} | more


def entry(kind, name, minute=1, **more):
    return {"type": kind, "id": name, "timestamp": at(minute).isoformat()} | more


def usage(dollars=0.0045):
    return {"input": 1000, "output": 100, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": dollars}}


def reply(name, minute=1, parent=None, **more):
    message = {"role": "assistant", "provider": "anthropic", "model": "claude-sonnet-4-6", "usage": usage()} | more
    return entry("message", name, minute, parentId=parent, message=message)


def test_its_usual_folder_is_read(tmp_path):
    write(tmp_path / "user/.pi/agent/sessions/--shop--/2026_s.jsonl", [header(), reply("a", thinkingLevel="off")])
    effortgate.import_()
    session = only_session()
    assert (session.arm, session.project) == ("pi:claude-sonnet-4-6@none", "/shop")
    assert (session.cost_usd, session.cost_source, session.cost_uncertain) == (0.0045, "reported", False)


@pytest.mark.parametrize("order", list(permutations(["parent", "fork"])))
def test_a_fork_pays_only_for_its_own_calls(order):
    write("parent", [header("parent"), reply("a"), reply("b", 2)])
    write("fork", [header("fork", 10, parentSession="parent"), reply("a"), reply("c", 11)])
    for name in order:
        effortgate.import_(name)
    assert {each.session_id: each.input_tokens for each in effortgate.sessions()} == {"parent": 2000, "fork": 1000}


def test_an_abandoned_branch_is_paid_for_and_its_level_is_left_behind():
    low = entry("thinking_level_change", "low", thinkingLevel="low")
    high = entry("thinking_level_change", "high", parentId="low", thinkingLevel="high")
    short = reply("a", parent="high", usage=usage(0.003) | {"output": 0})
    session = effortgate.log(transcript=write("s", [header(), low, high, short, reply("b", 2, parent="low")]))
    assert (session.effort, session.input_tokens) == ("low", 2000)


def test_work_beside_the_conversation_costs_and_does_not_change_the_arm():
    warming = entry("usage", "w", provider="openai", model="gpt-5.5", usage=usage(0.5))
    subagent = entry("message", "t", message={"role": "toolResult", "usage": usage(2)})
    rows = [header(), reply("a", thinkingLevel="low"), entry("compaction", "c", usage=usage()), warming, subagent]
    session = effortgate.log(transcript=write("s", rows))
    assert (session.arm, session.cost_usd, session.cost_uncertain) == ("pi:claude-sonnet-4-6@low", 2.509, False)


def test_a_summary_without_its_tokens_makes_the_cost_uncertain():
    session = effortgate.log(transcript=write("s", [header(), reply("a"), entry("compaction", "c", 2)]))
    assert session.cost_uncertain
    assert "compacted" in session.notes[0]


def test_the_users_own_price_beats_its_own(home):
    write(home / "effortgate.toml", "[prices.claude-sonnet-4-6]\ninput = 1000\noutput = 0")
    assert effortgate.log(transcript=write("s", [header(), reply("a")])).cost_usd == 1


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"stopReason": "aborted"}, ("interrupted", None)),
        ({"stopReason": "length"}, ("completed", "output_limit")),
        ({"stopReason": "error", "rawStopReason": "refusal"}, ("completed", "refusal")),
        ({"stopReason": "error", "errorMessage": "400 prompt is too long"}, ("completed", "context")),
        ({"stopReason": "error", "errorMessage": "401 invalid key"}, ("infra_failure", "login")),
        ({"stopReason": "error", "errorMessage": "429 usage limit reached"}, ("infra_failure", "quota")),
        ({"stopReason": "error", "errorMessage": "overloaded"}, ("infra_failure", "provider")),
    ],
)
def test_the_last_reply_gives_the_ending(fields, ending):
    session = effortgate.log(transcript=write("s", [header(), reply("a", **fields)]))
    assert (session.status, session.failure) == ending


@pytest.mark.parametrize(("model", "provider"), [("gpt-5.5", "openai-codex"), ("claude-opus-4-7", "anthropic")])
def test_an_applied_pick_stays_on_the_users_subscription(tmp_path, model, provider):
    write(tmp_path / "user/.pi/agent/settings.json", '{"defaultProvider": "openai-codex"}')
    values = Pi().settings_for(model, "low", tmp_path, user=True).values
    assert (values["defaultProvider",], values["modelThinkingLevels", f"{provider}/{model}"]) == (provider, "low")
