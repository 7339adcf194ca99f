"""How what is said about one session merges."""

import os
import random
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import effortgate
from effortgate.tracking.sessions.record import Record, merge
from support import SONNET, at, codex_start, codex_tokens, journal, log, only_session, prompt, reply, start, write

records = st.dictionaries(
    st.sampled_from(["user.reward", "table.reward", "user.model"]), st.tuples(st.integers(0, 3), st.integers(0, 2))
).map(lambda claims: Record("h", "s", claims))


@given(records, records, records)
def test_merging_is_commutative_associative_and_idempotent(a, b, c):
    assert merge(a, b) == merge(b, a)
    assert merge(merge(a, b), c) == merge(a, merge(b, c))
    assert merge(a, a) == a


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_import_changes_no_result(seed):
    rng, files, table = random.Random(seed), [], ["session_id,reward,category"]
    for family in range(4):
        inherited = []
        for generation in range(rng.randint(1, 3)):
            name, effort = f"s{family}-{rng.random():.4f}", rng.choice(["high", "medium"])
            inherited += [(f"m{name}{n}", family * 100 + generation * 10 + n, effort) for n in range(rng.randint(1, 3))]
            rows = [reply(name, m, minute, effort=ran) for m, minute, ran in inherited]
            files += [write(f"{name}.jsonl", rows), write(f"stale-{name}.jsonl", rows[: rng.randint(1, len(rows))])]
            files.append(
                write(
                    f"sub/agent-{name}.jsonl",
                    [reply(name, f"sub{name}", inherited[-1][1], isSidechain=True, agentId="a")],
                )
            )
            table.append(f"{name},{rng.random():.2f},triage")
    files += [write("rewards.csv", table), write("corrected.csv", [table[0], table[1].replace("triage", "code")])]
    os.utime("rewards.csv", (1e9, 1e9))
    files.append(write("parent", [*codex_start("p"), codex_tokens(100, 100)]))
    files.append(write("fork", [*codex_start("f", forked_from_id="p"), codex_tokens(100, 100), codex_tokens(150, 50)]))

    results = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as home:
            for path in rng.sample(files, len(files)) + rng.sample(files, 3):
                effortgate.import_(path, home=home)
            start(since=at(), home=home)
            results.append(
                (effortgate.sessions(home=home), effortgate.arms(home=home), effortgate.gate("trial", home=home))
            )
    assert results[0] == results[1] == results[2]
    assert len(results[0][0]) == len(table) + 1


def test_fields_merge_by_origin_and_not_by_arrival():
    log("s", model="other", effort="low", status="timeout", cost=3, ended_at=at(60))
    effortgate.import_(write("t.csv", "session_id,status,category,reward,input_tokens\ns,completed,code,0.4,7\n"))
    effortgate.import_(write("s.jsonl", [prompt("s"), reply("s", "m1", effort="high")]), category="docs")
    session = only_session()
    assert (session.model, session.effort, session.input_tokens, session.effort_mismatch) == (SONNET, "high", 100, True)
    assert (session.status, session.category, session.cost_usd, session.ended_at) == ("timeout", "triage", 3, at(60))
    assert session.reward == 0.4


def test_every_reward_source_is_kept_and_every_revision():
    log("s", journal=write("j.md", journal(2)))
    log("s", reward=0.9)
    assert log("s", reward=0.1).rewards == {"explicit": 0.1, "journal": 0.5}
    assert [s.reward for s in effortgate.sessions(session_id="s", revisions=True)] == [0.5, 0.9, 0.1]


def test_a_reward_waits_for_its_session():
    assert effortgate.log(session_id="s", reward=0.7).harness is None
    assert effortgate.sessions() == []
    result = effortgate.import_(write("s.jsonl", [reply("s", "m1")]))
    assert (result.new, only_session().reward, only_session().ended_at) == (1, 0.7, at(1))


def test_a_reward_for_an_id_under_two_harnesses_is_refused():
    log("s")
    log("s", harness="codex")
    with pytest.raises(effortgate.InputError, match="claude-code and codex"):
        effortgate.log(session_id="s", reward=1)
    assert effortgate.import_(write("t.csv", "session_id,reward\ns,1\n")).refused == 1
    assert [session.reward for session in effortgate.sessions()] == [None, None]


def test_a_session_of_unknown_harness_becomes_the_real_one():
    effortgate.log(session_id="s", model="m", reward=0.2)
    effortgate.import_(write("s.jsonl", [reply("s", "m1")]))
    assert (only_session().harness, only_session().reward) == ("claude-code", 0.2)


def test_the_first_log_dates_a_session_but_a_late_reward_does_not_date_an_import():
    assert log("s").ended_at == log("s", reward=1).ended_at is not None
    effortgate.import_(write("t.csv", "id,harness,model\nold,h,m\n"))
    assert effortgate.log(session_id="old", reward=1).ended_at is None


def test_category_rules_apply_on_reading_and_win_over_the_category_last_given_to_import(configure):
    write("s.jsonl", [reply("s", "m1")])
    effortgate.import_("s.jsonl", category="first")
    effortgate.import_("s.jsonl", category="second")
    assert only_session().category == "second"
    configure(
        '[[category_rules]]\ncategory = "no"\nproject = "/work/sho"\n'
        '[[category_rules]]\ncategory = "shop"\nproject = "/work"\nbranch = "ma*"'
    )
    assert only_session().category == "shop"


def test_a_dry_run_stores_nothing(home):
    assert effortgate.import_(write("s.jsonl", [reply("s", "m1")]), dry_run=True).new == 1
    assert not home.exists()


@pytest.mark.parametrize(
    "bad",
    [
        {"reward": 1.01},
        {"reward": float("nan")},
        {"cost": -1},
        {"ended_at": "soon"},
        {"status": "fine"},
        {"journal": "gone.md"},
        {"assignment": "none"},
        {"session_id": "other"},
        {"category": "a\0b"},
    ],
    ids=str,
)
def test_a_refused_log_writes_nothing(bad):
    with pytest.raises(effortgate.EffortgateError):
        effortgate.log(transcript=write("s.jsonl", [reply("s", "m1")]), **bad)
    assert effortgate.sessions() == []


def test_reading_in_parallel_gives_the_same_sessions(tmp_path):
    from support import cli_json

    for n in range(6):
        write(f"many/{n}.jsonl", [prompt(f"s{n}", text="x" * 6_000_000), reply(f"s{n}", f"m{n}", n, output=n), "{cut"])
    write("many/rewards.csv", "session_id,reward\ns3,1\n")
    result = cli_json("import", "many")
    assert (result["new"], len(result["warnings"])) == (6, 6)
    for path in sorted((tmp_path / "work/many").iterdir()):
        effortgate.import_(path, home=tmp_path / "serial")
    assert effortgate.sessions() == effortgate.sessions(home=tmp_path / "serial")
