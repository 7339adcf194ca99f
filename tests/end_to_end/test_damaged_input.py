"""Seeded damage to every kind of input gives a result or a clear error. benchmarks/fuzz.py runs this at length."""

import pytest

import effortgate
from mutations import FORMATS, ROWS, check_history, damaged, use
from support import reply, write


@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_a_result_or_a_clear_error(name, tmp_path):
    taken = [use(name, damaged(name, seed), tmp_path) for seed in range(80)]
    assert taken[0], "the undamaged file is valid"
    assert any(taken[1:]) and not all(taken), "the damage is neither always fatal nor always harmless"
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
