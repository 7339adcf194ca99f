from itertools import permutations
from pathlib import Path

import pytest
import zstandard

import effortgate
from support import codex_row, codex_start, codex_tokens, only_session, write


def inputs():
    return {session.session_id: session.input_tokens for session in effortgate.sessions()}


@pytest.mark.parametrize("order", list(permutations(["parent", "fork"])))
@pytest.mark.parametrize("replayed_at", [1, 10])
@pytest.mark.parametrize("key", ["forked_from_id", "parent_thread_id"])
def test_a_fork_pays_only_for_its_own_calls(order, replayed_at, key):
    write("parent", [*codex_start("parent"), codex_tokens(100, 100)])
    inherited = [codex_start("parent")[0], codex_tokens(100, 100, replayed_at)]
    write("fork", [*codex_start("fork", 10, **{key: "parent"}), *inherited, codex_tokens(150, 50, 11)])
    for name in order:
        effortgate.import_(name)
    assert inputs() == {"parent": 100, "fork": 50}
    assert all(session.cost_usd and not session.notes for session in effortgate.sessions())


def test_a_fork_without_its_parent_has_no_cost_and_says_why():
    rows = [*codex_start("fork", 10, forked_from_id="gone"), codex_tokens(100, 100, 10), codex_tokens(150, 50, 11)]
    session = effortgate.log(transcript=write("fork", rows))
    assert session.cost_usd is None
    assert "gone" in session.notes[0]


def test_rollouts_joined_into_one_file_are_refused():
    parent = [*codex_start("parent"), codex_tokens(100, 100)]
    fork = [*codex_start("fork", 10, forked_from_id="parent"), *parent, codex_tokens(150, 50, 11)]
    result = effortgate.import_(write("joined", parent + fork))
    assert "several Codex rollouts" in result.skipped[0].reason
    assert inputs() == {}


def test_unrelated_sessions_with_equal_counts_both_pay():
    effortgate.import_([write(name, [*codex_start(name), codex_tokens(100, 100)]) for name in "ab"])
    assert inputs() == {"a": 100, "b": 100}


@pytest.mark.parametrize("order", list(permutations(["root", "child", "grandchild"])))
def test_subagents_roll_up_into_the_root_in_any_order(order):
    write("root", [*codex_start("root"), codex_tokens(100, 100)])
    for name, parent, tokens in (("child", "root", 2000), ("grandchild", "child", 30000)):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
        write(name, [*codex_start(name, effort="high", source=source), codex_tokens(tokens, tokens)])
    for name in order:
        effortgate.import_(name)
    assert (inputs(), only_session().effort) == ({"root": 32100}, "low")


def test_repeats_restarts_and_a_second_kind_of_usage_row():
    record = codex_row("token_usage_record", response_id="r", usage={"input_tokens": 100, "output_tokens": 10})
    empty = codex_row("event_msg", type="token_count", info=None)
    events = [codex_tokens(100, 100), codex_tokens(100, 100), codex_tokens(300, 200), codex_tokens(100, 100)]
    effortgate.import_(
        [write("a", [*codex_start("a"), empty, record, *events]), write("b", [*codex_start("b"), record])]
    )
    assert inputs() == {"a": 400, "b": 100}


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ({"type": "task_complete", "error": {"codex_error_info": "usage_limit_exceeded"}}, "infra_failure"),
        ({"type": "task_complete", "error": {"codex_error_info": "context_window_exceeded"}}, "completed"),
        ({"type": "turn_aborted"}, "interrupted"),
    ],
)
def test_the_last_turn_gives_the_status(ending, status):
    session = effortgate.log(transcript=write("a", [*codex_start("a"), codex_row("event_msg", **ending)]), reward=0.5)
    assert (session.status, session.effort) == (status, "low")
    assert session.reward == (None if status == "infra_failure" else 0.5)


def test_effort_is_also_read_from_the_collaboration_mode():
    context = codex_row("turn_context", model="m", collaboration_mode={"settings": {"reasoning_effort": "none"}})
    assert effortgate.log(transcript=write("a", [codex_start("a")[0], context, codex_tokens(90, 90)])).effort == "none"


def test_the_usual_folders_hold_one_session_plain_archived_and_compressed(tmp_path):
    plain = write(tmp_path / "codex/sessions/2026/03/01/rollout-a.jsonl", [*codex_start("a"), codex_tokens(100, 100)])
    write(tmp_path / "codex/archived_sessions/rollout-a.jsonl", plain.read_bytes())
    other = Path(write("b", [*codex_start("b"), codex_tokens(70, 70)])).read_bytes()
    write(plain.with_name("rollout-b.jsonl.zst"), zstandard.compress(other))
    write(plain.with_name("rollout-a.jsonl.zst"), zstandard.compress(plain.read_bytes()))
    assert effortgate.import_().new == 2
    assert inputs() == {"a": 100, "b": 70}
