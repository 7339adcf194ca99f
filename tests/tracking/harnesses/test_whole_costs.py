"""Paid work that a main log does not show, surcharges, and costs that a log cannot settle. All logs are simulated."""

import pytest

import effortgate
from support import at, codex_row, codex_start, codex_tokens, only_session, prompt, reply, write


def gptme_reply(minute):
    meta = {"model": "anthropic/claude-haiku-4-5", "cost": 0.1, "usage": {"input_tokens": 100_000, "output_tokens": 0}}
    return {"role": "assistant", "content": "text", "timestamp": at(minute).isoformat(), "metadata": meta}


@pytest.mark.parametrize("history", ["lossless.jsonl", "branches/main-undo-0.jsonl", "views/compacted-001.jsonl"])
def test_a_reply_that_gptme_took_out_of_its_log_is_paid_for_once(history):
    write("fox/conversation.jsonl", [gptme_reply(1)])
    write(f"fox/{history}", [gptme_reply(1) | {"content": "shortened"}, gptme_reply(2)])
    effortgate.import_("fox")
    assert only_session().cost_usd == 0.2


@pytest.mark.parametrize(
    ("model", "usage", "factor"),
    [
        ("global.anthropic.claude-opus-4-6-v1", {}, 1),
        ("us.anthropic.claude-opus-4-6-v1", {}, 1.1),
        ("claude-opus-4-6", {"inference_geo": "us"}, 1.1),
        ("claude-opus-4-6", {"inference_geo": "us", "speed": "fast"}, 6.6),
    ],
)
def test_a_region_and_a_speed_multiply(model, usage, factor):
    session = effortgate.log(transcript=write("s", [reply("s", "m", input=10_000, output=0, model=model, usage=usage)]))
    assert session.cost_usd == pytest.approx(0.05 * factor)


def test_two_sessions_whose_gateway_gave_their_only_replies_one_id_both_pay():
    effortgate.import_([write(name, [reply(name, "msg_001", minute)]) for minute, name in enumerate("ab")])
    assert [session.input_tokens for session in effortgate.sessions()] == [100, 100]


def tier(name):
    return codex_row("event_msg", type="thread_settings_applied", thread_settings={"service_tier": name})


@pytest.mark.parametrize(
    ("version", "before", "after", "source", "is_uncertain"),
    [
        ("0.98.0", [], [], "priced", False),
        ("0.145.0", [], [], "priced", True),
        ("0.145.0", [], [tier("priority")], "partial", True),
        ("0.177.3", [tier(None)], [], "priced", False),
    ],
)
def test_codexs_calls_before_it_names_a_tier_are_uncertain(version, before, after, source, is_uncertain):
    rows = [*codex_start("s", cli_version=version), *before, codex_tokens(100, 100), *after]
    session = effortgate.log(transcript=write("s", rows))
    assert (session.cost_source, session.cost_uncertain, bool(session.notes)) == (source, is_uncertain, is_uncertain)
    spent = effortgate.spend()
    assert (spent.uncertain, spent.groups[0].uncertain, "at least" in spent.summary) == (is_uncertain,) * 3


COMPACTED = [reply("s", "m"), prompt("s", 2, isCompactSummary=True)]
BILL = {"type": "cost-state", "sessionId": "s", "totalCostUSD": 1, "modelUsage": {}}
CODEX = [*codex_start("s"), codex_tokens(100, 100)]
GPTME = {"conversation.jsonl": [gptme_reply(1)]}


@pytest.mark.parametrize(
    ("files", "is_uncertain"),
    [
        ({"s.jsonl": COMPACTED}, True),
        ({"s.jsonl": [*COMPACTED, BILL]}, False),
        ({"s.jsonl": COMPACTED, "s/subagents/agent-acompact-1.jsonl": [reply("s", "c", isSidechain=True)]}, False),
        ({"s.jsonl": [*CODEX, codex_row("compacted", 2, message="")]}, True),
        ({"s.jsonl": [*CODEX, codex_row("compacted", 2, message="A summary, whose call was counted")]}, False),
        (GPTME | {"compaction.jsonl": [{"trigger": "budget", "method": "native"}]}, True),
        (GPTME | {"compaction.jsonl": [{"trigger": "manual", "method": "trim"}]}, False),
    ],
)
def test_a_compaction_whose_tokens_were_not_logged_makes_the_cost_uncertain(files, is_uncertain):
    for name, rows in files.items():
        write(f"logs/{name}", rows)
    effortgate.import_("logs")
    assert only_session().cost_uncertain == is_uncertain


def test_an_uncertain_cost_is_marked_in_the_arms_and_the_overview():
    effortgate.log(transcript=write("s.jsonl", COMPACTED), reward=1)
    assert {arm.partial_costs for arm in effortgate.arms()} == {1}
    assert "The cost of 1 session is uncertain" in effortgate.report().markdown


def test_a_cost_that_the_user_states_settles_it():
    session = effortgate.log(transcript=write("s.jsonl", COMPACTED), cost=2)
    assert (session.cost_usd, session.cost_uncertain, session.notes) == (2, False, [])
