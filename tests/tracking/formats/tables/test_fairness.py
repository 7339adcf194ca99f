"""An import does not bias a table, and stores none of its prose."""

import pytest

import effortgate
from support import only_session, write


def take(content, **options):
    return effortgate.import_(write("t.csv", content), **options)


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        ("model,score\nm,1\nm,4\nm,5\n", "--reward-scale"),
        ("model,score\nm,1\nm,-1\nm,-1\n", "--reward-scale"),
        ("model,score\nm,1\nm,partial\nm,partial\n", "write 0"),
        ("model,score\nm,1\nm,timeout\n", "write 0"),
        ("status,score\nok,1\nerror,0\n", "status=tag"),
        ("status,score\nok,1\nmeh,0\nmeh,0\n", "status=tag"),
        ("status,score\nok,1\nfailed,\n", "the reward 0"),
        ("cost,score\n1,1\n-1,0\n-1,0\n", "cost=tag"),
        ('seconds,score\n900,1\n"1,200",0\n"1,800",0\n', "thousands"),
    ],
)
def test_rows_are_not_refused_for_their_outcome_while_others_land(content, cure):
    result = take(content)
    assert (result.new, result.refused, result.skipped[0].line) == (0, 1, 3)
    assert cure in result.skipped[0].reason


def test_a_failed_task_is_a_session_and_nan_is_no_reward():
    assert take("task,status,reward\na,failed,0\nb,passed,1\nc,ok,NaN\n").skipped == []
    assert {s.tags["task"]: s.reward for s in effortgate.sessions(status="completed")} == {"a": 0, "b": 1, "c": None}


@pytest.mark.parametrize(
    ("rows", "sessions"),
    [
        ("task,model,reward\na,gpt-5,1\nsum,gpt-5,1\nmean,gpt-5,1\n", 3),
        ("task,reward\nsum,1\na,1\nb,0\nmean,0\n", 4),
        ("task,reward\na,1\nb,0\nmean,0.5\n", 2),
        ("task,reward\na,1\nb,1\nTotal,2\nAverage,1\n", 2),
        ("task,model,reward\na,m,1\nb,m,0\nsum,,1\n", 2),
        ("model,reward\nm,1\nm,0\nmean,0.4\n", 2),
    ],
)
def test_a_task_may_be_named_like_a_row_of_totals(rows, sessions):
    result = take(rows)
    assert (result.new, result.refused) == (sessions, 0)


def test_a_time_of_45123_is_no_date_and_a_future_date_is_pointed_out():
    assert "duration_s=time" in take("model,time\nm,45123\n").warnings[0].reason
    assert (only_session().ended_at, only_session().tags) == (None, {"time": "45123"})
    assert "future" in effortgate.import_(write("u.csv", "model,date\nn,2206-01-01\n")).warnings[0].reason


def test_prose_is_not_stored_unless_it_is_asked_for(home):
    row = {
        "task": "Please write a private function that sorts a list of numbers",
        "prompt": "a private prompt",
        "turns": [{"content": "this is a private reply of more than a few words"}],
        "注": "请写一个函数来对数字列表进行排序并返回结果",
        "variant": "no tools",
        "reward": 1,
    }
    assert len(effortgate.import_(write("t.jsonl", [row])).warnings) == 4
    assert only_session().tags.keys() == {"task", "variant"}
    assert not any(b"private" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    effortgate.import_("t.jsonl", columns={"prompt": "tag"})
    assert only_session().tags["prompt"] == "a private prompt"


@pytest.mark.parametrize(
    "failure", ["{n}/90,5,2026-03-01", "0,-{n},2026-03-01", "0,5,never", "0,5,2026-03-01,an error, unquoted"]
)
def test_a_fault_that_only_the_failures_have_refuses_the_table(failure):
    rows = [row for n in range(1, 11) for row in ("1,5,2026-03-01", failure.format(n=n))]
    result = take("score,seconds,date\n" + "\n".join(rows))
    assert (result.new, result.refused, result.skipped[0].line) == (0, 1, 3)
    assert "would bias the rest" in result.skipped[0].reason


def test_faults_that_have_nothing_to_do_with_the_outcome_refuse_only_their_rows():
    rows = [f"{n % 2},{'never' if n < 6 else '2026-03-01'}" for n in range(30)]
    result = take("score,date\n" + "\n".join(rows))
    assert (result.new, result.refused) == (24, 6)
