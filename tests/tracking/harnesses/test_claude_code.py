import json
import os
from itertools import permutations

import pytest

import effortgate
from effortgate.tracking.basics import json_lines
from support import PARENT, SONNET, at, only_session, prompt, reply, updates, write


def session_of(*rows, **facts):
    return effortgate.log(transcript=write("s.jsonl", list(rows)), **facts)


def test_one_reply_on_three_rows_counts_its_maximum():
    assert session_of(*(reply("s", "m1", output=n) for n in (9, 159, 9))).output_tokens == 159


def test_the_same_reply_counts_once_whatever_its_request_id():
    assert session_of(reply("s", "m1"), reply("s", "m1"), reply("s", "m1", requestId="other")).input_tokens == 100


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_a_resumed_reply_is_billed_once_to_the_earliest_session(order):
    history = [("m1", 1), ("m2", 20), ("m3", 40)]
    # The ids sort against the order of time, so that only the times can decide.
    for size, (name, session) in enumerate(zip("abc", "zyx", strict=True), 1):
        write(f"{name}.jsonl", [prompt(session), *(reply(session, m, minute) for m, minute in history[:size])])
    for name in order:
        effortgate.import_(f"{name}.jsonl")
        os.remove(f"{name}.jsonl")
    sessions = effortgate.sessions()
    assert [(s.session_id, s.input_tokens) for s in sessions] == [("z", 100), ("y", 100), ("x", 100)]
    assert sessions[1].started_at == at(20)


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_a_short_id_is_a_copy_only_at_the_same_time(order):
    rows = {"a": [reply("a", "m1")], "b": [reply("b", "m1", 5)], "c": [reply("c", "m1", 5), reply("c", "m2", 9)]}
    for name in order:
        effortgate.import_(write(f"{name}.jsonl", rows[name]))
    assert [session.input_tokens for session in effortgate.sessions()] == [100, 100, 100]


def test_a_marked_fork_never_takes_its_parents_reply_even_if_it_ends_first():
    write("a.jsonl", [reply("a", "m1"), reply("a", "m3", 50)])
    write("b.jsonl", [reply("b", "m1", forkedFrom={"sessionId": "a"}), reply("b", "m2", 5)])
    effortgate.import_(".")
    assert {s.session_id: s.input_tokens for s in effortgate.sessions()} == {"a": 200, "b": 100}


def test_what_ran_beats_what_was_selected():
    session = session_of(reply("s", "m1", effort="HIGH"), selected_effort="xhigh")
    assert (session.effort, session.selected_effort, session.effort_mismatch) == ("high", "xhigh", True)


@pytest.mark.parametrize(("low", "high", "effort"), [(50, 50, "mixed"), (90, 10, "low"), (89, 11, "mixed")])
def test_an_effort_needs_ninety_percent_of_the_output(low, high, effort):
    session = session_of(
        reply("s", "m1", output=low, effort="low"), reply("s", "m2", output=high, effort="high"), reward=1
    )
    assert session.effort == effort
    assert updates() == ({PARENT: 1} if effort == "mixed" else {PARENT: 1, f"{PARENT}@low": 1})


def test_a_silent_transcript_leaves_the_selection_as_a_hint():
    session = session_of(reply("s", "m1"), selected_effort="low")
    assert (session.effort, session.effort_source) == ("low", "hint")


def test_effort_is_also_read_inside_the_message_and_may_be_unheard_of():
    row = reply("s", "m1")
    row["message"]["effort"] = {"level": "ludicrous"}
    assert session_of(row).effort == "ludicrous"


SYNTHETIC = reply("s", "x", 2, model="<synthetic>", output=0, input=0)
API_ERROR = SYNTHETIC | {"isApiErrorMessage": True}


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ([SYNTHETIC], "completed"),
        ([API_ERROR], "infra_failure"),
        ([API_ERROR, reply("s", "m2", 3)], "completed"),
        ([API_ERROR | {"isSidechain": True, "agentId": "a"}], "completed"),
        ([prompt("s", 3, [{"type": "text", "text": "[Request interrupted by user]"}])], "interrupted"),
    ],
)
def test_the_ending_gives_the_status(ending, status):
    session = session_of(reply("s", "m1"), *ending, reward=1)
    assert (session.model, session.status) == (SONNET, status)
    assert session.reward == (None if status == "infra_failure" else 1)


@pytest.mark.parametrize("place", ["s/subagents/deep/agent-1.jsonl", "agent-1.jsonl"])
def test_subagents_add_cost_and_do_not_change_the_attribution(place):
    helper = reply("s", "sub", output=5000, model="claude-haiku-4-5", effort="low", isSidechain=True, agentId="1")
    write(place, [helper])
    write("agent-2.jsonl", [helper | {"sessionId": "another"}])
    wrapped = {"type": "progress", "sessionId": "s", "timestamp": at(1).isoformat(), "data": {"message": helper}}
    session = session_of(reply("s", "m1", effort="medium"), wrapped)
    assert (session.model, session.effort, session.output_tokens) == (SONNET, "medium", 5010)
    assert session.cost_usd == pytest.approx((100 * 3 + 10 * 15 + 100 * 1 + 5000 * 5) / 1e6)
    assert len(effortgate.sessions()) == 1


def test_a_subagent_whose_file_is_missing_costs_what_its_progress_shows():
    def helper(output):
        return reply("s", "sub", output=output, model="claude-haiku-4-5", isSidechain=True, agentId="1")

    shown = [
        {"type": "progress", "sessionId": "s", "data": data}
        for data in ({"message": helper(1)}, {"message": helper(3)}, {"message": "Searching"}, {"output": "ok"}, 7)
    ]
    session = session_of(reply("s", "m1"), *shown)
    assert (session.model, session.input_tokens, session.output_tokens) == (SONNET, 200, 13)
    assert effortgate.import_(write("s/subagents/agent-1.jsonl", [helper(5000)])).warnings == []
    assert (only_session().input_tokens, only_session().output_tokens) == (200, 5010)


@pytest.mark.parametrize("order", list(permutations(["original", "copy"])))
def test_a_copy_of_a_session_is_not_billed_for_the_progress_of_its_subagents(order):
    def history(session):
        shown = {"type": "progress", "sessionId": session, "data": {"message": reply(session, "sub", 2, output=500)}}
        return [prompt(session), reply(session, "m1"), shown, reply(session, "m2", 4)]

    rows = {"original": history("original"), "copy": [*history("copy"), reply("copy", "m3", 30)]}
    for name in order:
        effortgate.import_(write(f"{name}.jsonl", rows[name]))
    assert {s.session_id: s.output_tokens for s in effortgate.sessions()} == {"original": 520, "copy": 10}


@pytest.mark.parametrize("chunk", [64, 2**21])
def test_cut_lines_cost_only_themselves(chunk, monkeypatch):
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", chunk)
    cut = json.dumps(reply("s", "lost"))[:70]
    write("s.jsonl", f"{json.dumps(reply('s', 'm1'))}\n{cut}\n{json.dumps(reply('s', 'm2'))}\n{cut}")
    result = effortgate.import_("s.jsonl")
    assert ([warning.line for warning in result.warnings], result.refused) == ([2, 4], 0)
    assert only_session().input_tokens == 200


def test_a_lone_surrogate_in_a_reply_does_not_lose_its_tokens():
    row = reply("s", "m1")
    row["message"]["content"] = "cut emoji \ud83d"
    assert session_of(row).input_tokens == 100


@pytest.mark.parametrize(
    ("line", "reason"),
    [('{"a":' + "[" * 200_000, "nested too deeply"), ('"' + "x" * 5_000_000 + '"', "longer than the limit")],
    ids=["deep", "long"],
)
def test_a_line_past_the_limits_is_refused_and_the_rest_counts(line, reason, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_LINE_BYTES", 2**22)
    result = effortgate.import_(write("s.jsonl", [reply("s", "m1"), line, reply("s", "m2")]))
    assert [(skipped.line, reason in skipped.reason) for skipped in result.skipped] == [(2, True)]
    assert only_session().input_tokens == 200


def test_a_grown_transcript_updates_its_session_and_a_stale_copy_does_not_shrink_it():
    rows = [prompt("s"), reply("s", "m1", output=9), reply("s", "m1", output=50), reply("s", "m2", 2)]
    counts = []
    for name, size in (("s.jsonl", 2), ("s.jsonl", 4), ("s.jsonl", 4), ("copy.jsonl", 2)):
        result = effortgate.import_(write(name, rows[:size]))
        counts.append((result.new, result.updated, result.unchanged))
    assert counts == [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 1)]
    assert only_session().output_tokens == 60


def test_no_text_of_a_transcript_is_stored(home, mlflow):
    session_of(prompt("s"), reply("s", "m1"))
    effortgate.sync()
    stored = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert any(SONNET.encode() in data for data in stored)
    assert not any(b"a private" in data for data in stored)
