"""The cost is the bill: the client's own where it states one, and else all that the provider charges for."""

from itertools import permutations

import pytest

import effortgate
from effortgate.tracking.ledger import billing
from effortgate.tracking.sessions import prices
from support import SONNET, at, codex_row, codex_start, codex_tokens, only_session, prompt, reply, write

UNLISTED = "claude-unlisted-9"


def bill(session, dollars, input, output, model=UNLISTED, since=-1, **more):
    used = {model: {"inputTokens": input, "outputTokens": output, "costUSD": dollars}}
    row = {"type": "cost-state", "sessionId": session, "totalCostUSD": dollars, "modelUsage": used}
    return row | {"startTime": int(at(since).timestamp() * 1000)} | more


def request(session, minute, **params):
    return {"type": "api-request", "sessionId": session, "timestamp": at(minute).isoformat(), "params": params}


def turn(session, message, minute, **more):
    return [
        prompt(session, minute),
        request(session, minute),
        reply(session, message, minute + 1, model=UNLISTED, **more),
    ]


def copied(rows, session):
    return [row | {"sessionId": session} for row in rows if row["type"] in ("user", "assistant")]


def opening(session, minute):
    return {"type": "queue-operation", "sessionId": session, "timestamp": at(minute).isoformat()}


def logged(*rows):
    return effortgate.log(transcript=write("s.jsonl", list(rows)))


def costs():
    return {session.session_id: session.cost_usd for session in effortgate.sessions()}


def test_the_clients_total_covers_compaction_and_a_model_without_a_price():
    session = logged(*turn("s", "m1", 0, effort="low"), bill("s", 1.25, 90_100, 2010))
    assert (session.cost_usd, session.cost_source) == (1.25, "reported")
    assert (session.input_tokens, session.output_tokens, session.effort) == (90_100, 2010, "low")


def test_a_subagent_is_inside_the_total():
    write("s/subagents/agent-1.jsonl", [reply("s", "sub", model=UNLISTED, isSidechain=True, agentId="1")])
    session = logged(*turn("s", "m1", 0), bill("s", 2, 200, 20))
    assert (session.cost_usd, session.input_tokens) == (2, 200)


def test_calls_after_the_last_total_are_added_to_it():
    session = logged(reply("s", "m1"), bill("s", 1, 5000, 500, SONNET), prompt("s", 5), reply("s", "m2", 6))
    assert (session.cost_usd, session.input_tokens) == (pytest.approx(1.00045), 5100)


def test_a_total_that_was_begun_again_is_added_to_the_earlier_one():
    rows = [*turn("s", "m1", 0), bill("s", 1, 100, 10), *turn("s", "m2", 9), bill("s", 2, 100, 10, since=8)]
    assert logged(*rows).cost_usd == 3


def test_a_total_at_a_guessed_price_gives_tokens_and_no_cost():
    session = logged(*turn("s", "m1", 0), bill("s", 9, 700, 70, hasUnknownModelCost=True))
    assert (session.cost_usd, session.input_tokens, session.unpriced_models) == (None, 700, [UNLISTED])


def test_a_gateway_that_renames_the_model_does_not_double_the_bill():
    session = logged(reply("s", "m1"), bill("s", 1, 100, 10, model="claude-as-asked"))
    assert (session.cost_usd, session.input_tokens) == (1, 100)


@pytest.mark.parametrize("order", list(permutations("pfgs")))
def test_forks_pay_only_for_their_own_part_of_the_total(order):
    first = turn("p", "m1", 0)
    forked = [*copied(first, "f"), *turn("f", "m2", 10)]
    write("p", [*first, bill("p", 1, 900, 90), *turn("p", "m5", 50), bill("p", 17, 1000, 100)])
    write("f", [opening("f", 10), *forked, bill("f", 3, 1000, 100)])
    write("g", [opening("g", 20), *copied(forked, "g"), *turn("g", "m3", 20), bill("g", 7, 1100, 110)])
    write("s", [opening("s", 30), *copied(first, "s"), *turn("s", "m4", 30), bill("s", 9, 1000, 100)])
    for name in order:
        effortgate.import_(name)
    assert costs() == {"p": 17, "f": 2, "g": 4, "s": 8}
    assert only_session(session_id="g").input_tokens == 100


def test_a_fork_without_its_parent_is_not_charged_for_it():
    rows = [opening("f", 10), *copied(turn("p", "m1", 0), "f"), *turn("f", "m2", 10), bill("f", 3, 1000, 100)]
    session = logged(*rows)
    assert (session.cost_usd, session.input_tokens) == (None, 100)
    assert "import the parent" in session.notes[0]

    write("p.jsonl", [*turn("p", "m1", 0), bill("p", 1, 900, 90)])
    assert (logged(*rows).cost_usd, only_session().notes) == (2, [])


def test_a_row_that_is_written_ahead_of_its_time_does_not_make_a_fork():
    early = {"type": "call-started", "sessionId": "s", "timestamp": at(2).isoformat()}
    assert logged(early, *turn("s", "m1", 0), bill("s", 1, 100, 10)).cost_usd == 1


def test_a_request_without_a_reply_says_what_was_to_run():
    session = logged(prompt("s"), request("s", 0, model=SONNET, output_config={"effort": "max"}))
    assert (session.model, session.effort, session.effort_source) == (SONNET, "max", "transcript")


def test_searches_are_billed_by_the_request():
    assert logged(reply("s", "m1", usage={"server_tool_use": {"web_search_requests": 3}})).cost_usd == 0.03045
    search = codex_row("response_item", type="web_search_call", action={"type": "search"})
    page = codex_row("response_item", type="web_search_call", action={"type": "open_page"})
    assert logged(*codex_start("c"), search, page, codex_tokens(100, 100)).cost_usd == 0.0108


def test_fast_speed_doubles_the_users_own_price_too(configure):
    configure(f"[prices.{UNLISTED}]\ninput = 1000\noutput = 0")
    assert logged(reply("s", "m1", model=UNLISTED, usage={"speed": "fast"})).cost_usd == 0.2


def test_a_tier_without_a_price_makes_the_cost_partial():
    tier = codex_row("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "platinum"})
    session = logged(*codex_start("c"), tier, codex_tokens(100, 100))
    assert (session.cost_usd, session.cost_source) == (0.0008, "partial")


def test_a_gateways_one_id_is_counted_right_as_the_file_grows():
    rows = [prompt("s"), reply("s", "relay"), prompt("s", 2), reply("s", "relay", 3), reply("s", "relay", 3)]
    assert [logged(*rows[:size]).input_tokens for size in (2, 4, 2, 5)] == [100, 200, 200, 200]


def test_two_sessions_behind_a_gateway_both_pay():
    effortgate.import_([write("a", [reply("a", "relay")]), write("b", [reply("b", "relay", 9, input=70)])])
    assert [session.input_tokens for session in effortgate.sessions()] == [100, 70]


def test_a_codex_call_is_counted_once_while_its_two_rows_arrive():
    record = codex_row("token_usage_record", response_id="r", usage={"input_tokens": 100, "output_tokens": 10})
    rows = [*codex_start("c"), record, codex_tokens(100, 100), codex_tokens(130, 30, 2)]
    assert [logged(*rows[:size]).input_tokens for size in (3, 4, 5, 3)] == [100, 100, 130, 130]


def test_a_codex_fork_that_refers_to_its_history_needs_no_parent():
    rows = [*codex_start("f", forked_from_id="gone", history_base={"thread_id": "gone"}), codex_tokens(150, 50)]
    assert logged(*rows).cost_usd == 0.0004


def test_a_better_reader_corrects_a_file_that_has_not_changed(monkeypatch):
    from effortgate.tracking.harnesses.claude_code import calls

    path = write("s.jsonl", [reply("s", "m1"), reply("s", "m2", 2)])
    with monkeypatch.context() as worse:
        worse.setattr(calls.Replies, "calls", lambda replies, right=calls.Replies.calls: 2 * right(replies))
        effortgate.import_(path)
    assert only_session().input_tokens == 400
    monkeypatch.setattr(billing, "READERS", billing.READERS + 1)
    assert effortgate.import_(path).updated == 1
    assert only_session().input_tokens == 200


def test_a_newer_price_list_corrects_sessions_whose_files_are_gone(monkeypatch):
    effortgate.import_(path := write("s.jsonl", [reply("s", "m1")]))
    effortgate.import_(write("t.csv", f"session_id,harness,model,input_tokens,output_tokens\nt,h,{UNLISTED},100,0\n"))
    path.unlink()
    assert costs() == {"s": 0.00045, "t": None}
    newer = prices.ListPrice((prices.Rates(0, 1000, 0, 0, 0, 0),), None)
    monkeypatch.setattr(prices, "_list_price", lambda *_: newer)
    monkeypatch.setattr(billing, "price_list_version", lambda: "newer")
    assert effortgate.import_().updated == 2
    assert costs() == {"s": 0.1, "t": 0.1}
