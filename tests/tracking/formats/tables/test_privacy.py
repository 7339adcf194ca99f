"""No content, secret or nested value of a table is stored, unless the user asks for it."""

from pathlib import Path

import pytest

import effortgate
from support import only_session, write, write_csv

TABLES = Path(__file__).parents[3] / "fixtures/tables"


def is_stored(home, text):
    return any(text in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_short_private_cells_are_neither_stored_nor_synced(home, mlflow):
    result = effortgate.import_(TABLES / "private-cells.csv")
    assert (effortgate.sync().pushed, len(result.warnings)) == (3, 5)
    assert [(session.tags.keys(), session.reward) for session in effortgate.sessions()] == [({"task"}, 1)] * 3
    assert not is_stored(home, b"CANARY")


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *((name, "CANARY") for name in ("Prompt", "systemPrompt", "response_2", "stderr_tail", "Error Message", "cmd")),
        *((name, "CANARY") for name in ("OPENAI_API_KEY", "apikey", "hf_token", "password", "client_secret", "email")),
        ("answer", "42"),
        ("env", "KEY=sk-" + "made0up" * 3),
        ("config", '{"note": "CANARY"}'),
        ("tools", "['CANARY']"),
    ],
)
def test_a_private_column_is_left_out_unless_it_is_asked_for(column, cell):
    path = write_csv("t.csv", [{"reward": 1, column: cell}])
    (warning,) = effortgate.import_(path).warnings
    assert (only_session().tags, f"--column {column}=tag" in warning.reason) == ({}, True)
    effortgate.import_(path, columns={column: "tag"})
    assert only_session().tags == {column: cell}


def test_labels_and_figures_about_content_are_kept():
    tags = {"prompt_version": "v2", "error_type": "Timeout", "reasoning": "high", "reasoning_tokens": "120"}
    tags |= {"has_error": "false", "time_to_first_token": "0.4", "author": "team", "context_window": "128000"}
    assert effortgate.import_(write_csv("t.csv", [{"reward": 1, **tags}])).warnings == []
    assert only_session().tags == tags


def test_nested_values_are_left_out_and_an_object_of_tags_is_held_to_the_same_rules(home):
    tags = {"team": "search", "prompt": "CANARY", "more": {"a": "CANARY"}}
    effortgate.import_(write("t.jsonl", [{"reward": 1, "usage": {"a": "CANARY"}, "steps": [1], "tags": tags}]))
    assert only_session().tags == {"team": "search"}
    assert not is_stored(home, b"CANARY")


def test_a_tag_that_the_user_logged_comes_back_from_a_list_of_sessions(tmp_path):
    session = effortgate.log(harness="h", model="m", tags={"prompt": "v2"})
    effortgate.import_(write("t.json", f"[{session.model_dump_json()}]"), home=tmp_path / "other")
    assert only_session(home=tmp_path / "other").tags == {"prompt": "v2"}


@pytest.mark.parametrize(
    ("column", "text"), [("prompt", "CANARY{}"), ("description", "A CANARY sentence that tells of the task number {}")]
)
def test_tasks_that_only_a_private_column_tells_apart_are_known_by_a_digest(column, text, home):
    effortgate.import_(write_csv("t.csv", [{"reward": 1, column: text.format(row % 6)} for row in range(12)]))
    assert len({session.tags["task"] for session in effortgate.sessions()}) == 6
    assert not is_stored(home, b"CANARY")


def test_comparing_by_a_private_column_asks_for_it():
    rows = [{"task": task, "prompt": name, "passed": name == "v2"} for task in range(30) for name in ("v1", "v2")]
    (cell,) = effortgate.compare(write_csv("t.csv", rows), vary="prompt", control="v1").cells
    assert (cell.treatment, cell.verdict) == ("v2", "better")
