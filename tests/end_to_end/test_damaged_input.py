"""Seeded damage to every kind of input gives a result or a clear error. benchmarks/fuzz.py runs this at length."""

import pandas
import pytest

import effortgate
from mutations import FORMATS, ROWS, TRIAL_IN_STEPS, check_history, damaged, use
from support import reply, write

SLOW_TO_READ = ("table.xlsx", "table.parquet", "table.jsonl.gz", "wrapped.json", "trial/agent/trajectory.json")
SLOW_TO_READ += (*TRIAL_IN_STEPS, "fox/config.toml", "rollout.jsonl.zst", "export.jsonl")


@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_a_result_or_a_clear_error(name, tmp_path):
    taken = [use(name, damaged(name, seed), tmp_path) for seed in range(30 if name in SLOW_TO_READ else 80)]
    assert taken[0], "the undamaged file is valid"
    assert any(taken[1:]) and not all(taken), "the damage is neither always fatal nor always harmless"
    check_history(tmp_path)


@pytest.mark.parametrize(
    ("name", "seeds"),
    [
        pytest.param("long/result.json", [78], id="a harness that is no text"),
        pytest.param("table.xlsx", [133], id="a stylesheet's long error"),
        pytest.param("export.jsonl", [*range(100, 125), *range(150, 175)], id="a record with values out of bounds"),
        pytest.param("trial/agent/trajectory.json", [570], id="a bill's model that is no text"),
        pytest.param("tasks.toml", [560], id="a number of 5,000 digits"),
    ],
)
def test_rarer_damage_does_too(name, seeds, tmp_path):
    for seed in seeds:
        use(name, damaged(name, seed), tmp_path)
    check_history(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("trajectory.json", [ROWS["trajectory.json"][0] | {"agent": {"name": "\ud800"}}], "harness"),
        ("result.json", [ROWS["result.json"][0] | {"agent_info": {"name": "\ud800"}}], "harness"),
        ("claude.jsonl", [reply("s", "m", model="a\0b")], "model"),
        ("claude.jsonl", [reply("s", "m", effort="x" * 9000)], "effort"),
        ("claude.jsonl", [reply("s", "m", effort="a@b")], "effort"),
        ("table.csv", "model,date\nm,1 Mar 2026 10:00 -45:30\n", "not a date"),
    ],
)
def test_a_name_or_time_that_cannot_be_stored_is_refused(name, content, cause):
    result = effortgate.import_(write(name, content))
    assert (result.new, result.refused) == (0, 1)
    assert cause in result.skipped[0].reason


def test_a_number_too_long_for_python_is_a_bad_setting(configure):
    configure(f"[lessons]\nlimit = {'9' * 5000}\n")
    with pytest.raises(effortgate.InputError, match="not valid TOML"):
        effortgate.sessions()


@pytest.mark.parametrize(
    ("columns", "cause"), [({"colour": ["red"]}, "is not a known"), ({"model": ["m"]}, "is a damaged")]
)
def test_a_parquet_file_is_refused_for_its_own_fault_in_one_line(columns, cause):
    data = pandas.DataFrame(columns).to_parquet()
    (notice,) = effortgate.import_(write("t.parquet", data[:4] + b"\xff" * 8 + data[12:])).skipped
    assert notice.reason.startswith(cause) and "\n" not in notice.reason
