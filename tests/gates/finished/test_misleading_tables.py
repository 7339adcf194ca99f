"""No verdict rests on unnamed repeats, or on the provider's failures. The tables are simulated."""

import random
from pathlib import Path

import pandas
import pytest

import effortgate
from support import only_session, write_csv

TABLES = Path(__file__).parents[2] / "fixtures/tables"


def only_cell(table, **options):
    (cell,) = effortgate.compare(table, **options).cells
    return cell


@pytest.mark.parametrize("column", ["name", "file", "x"])
def test_repeats_are_found_by_their_values_and_the_column_is_named(column):
    table = pandas.read_csv(TABLES / "repeats.csv").rename(columns={"name": column})
    cell = only_cell(table)
    assert (cell.verdict, f"--column task={column}" in cell.reason) == ("inconclusive", True)
    assert only_cell(table, columns={column: "ignore"}).verdict == "worse"


def test_repeated_prompts_are_paired():
    cell = only_cell(pandas.read_csv(TABLES / "repeats.csv").rename(columns={"name": "prompt"}))
    assert (cell.verdict, cell.n_tasks) == ("inconclusive", 12)


@pytest.mark.parametrize(
    ("column", "form"), [("text", "{}"), ("user_message", "Fix bug {} now"), ("vars", '{{"city": "{}"}}')]
)
def test_repeats_under_any_private_column_are_paired(column, form):
    table = pandas.read_csv(TABLES / "repeats.csv")
    table[column] = table.pop("name").map(form.format)
    for rows in (table, table.sample(frac=0.7, random_state=1)):
        cell = only_cell(rows)
        assert (cell.verdict, cell.n_tasks) == ("inconclusive", 12)


@pytest.mark.parametrize(
    "cells_of",
    [
        lambda row: {"answer": "ABCDEF"[row % 6]},
        lambda row: {"message": f"code-{row}" if row < 8 else "ok"},
        lambda row: {"config": f'{{"seed": {row % 6}}}', "name": row // 6},
    ],
)
def test_answers_outcomes_and_settings_are_not_taken_for_tasks(cells_of):
    effortgate.import_(write_csv("t.csv", [{"model": "m", "score": row / 60} | cells_of(row) for row in range(60)]))
    assert ["task" in session.tags for session in effortgate.sessions()] == [False] * 60


def test_repeats_are_found_where_rows_are_missing_or_every_one_passes():
    table = pandas.read_csv(TABLES / "repeats.csv")
    for changed in (table.sample(frac=0.7, random_state=1), table.assign(passed=1)):
        assert only_cell(changed, columns={"name": "ignore"}).verdict != "inconclusive"
        assert "--column task=name" in only_cell(changed).reason


def test_columns_that_are_no_tasks_withhold_no_verdict():
    chance = random.Random(1)
    rows = []
    for effort, skill in (("high", 0.9), ("low", 0.7)):
        for row in range(600):
            passed = chance.random() < skill - 0.2 * (row % 3)
            turns = chance.randint(1, 6) + 3 * (not passed)
            rows.append({"effort": effort, "passed": passed, "level": row % 3, "worker": row % 8, "turns": turns})
    assert only_cell(pandas.DataFrame(rows)).verdict == "worse"


def test_rate_limits_with_a_score_of_0_give_no_verdict():
    comparison = effortgate.compare(TABLES / "provider-errors.csv")
    assert (comparison.cells[0].verdict, comparison.excluded_by_arm["high"]) == ("inconclusive", {"infra_failure": 30})


@pytest.mark.parametrize(("column", "figure"), [("cost", 0), ("cost", None), ("output_tokens", 0)])
def test_failures_that_spent_nothing_give_no_verdict_whatever_their_words(column, figure):
    table = pandas.read_csv(TABLES / "provider-errors.csv")
    has_failed = table.pop("error").notna()
    table[column] = (table.pop("cost") * 100).mask(has_failed, figure)
    assert "30 sessions of high earned nothing and spent nothing" in only_cell(table).reason
    assert only_cell(table.assign(status=has_failed.map({True: "interrupted"}))).verdict == "better"


def test_costs_that_are_missing_whatever_the_result_withhold_no_verdict():
    table = pandas.read_csv(TABLES / "provider-errors.csv").drop(columns="error")
    assert only_cell(table.assign(cost=table.cost.where((table.cost > 0) & (table.index % 7 > 0)))).verdict == "better"


def test_a_free_arms_failures_count():
    rows = [{"task": task, "effort": "high", "passed": 1, "cost": 1} for task in range(40)]
    rows += [{"task": task, "effort": "low", "passed": task % 2, "cost": 0} for task in range(40)]
    assert only_cell(pandas.DataFrame(rows)).verdict == "worse"


@pytest.mark.parametrize(
    ("cells", "is_the_providers"),
    [
        ({"error": "429 Too Many Requests"}, True),
        ({"error_message": "Error code: 529 - {'type': 'overloaded_error'}"}, True),
        ({"exception": "litellm.APIConnectionError: no route"}, True),
        ({"failure_reason": "insufficient_quota", "status": "failed", "score": ""}, True),
        ({"error": "litellm.APIError: no reply"}, True),
        ({"error": "Request timed out."}, True),
        ({"error": "You've hit your limit"}, True),
        ({"http_status": "503"}, True),
        ({"response": "ERROR: openai.RateLimitError: slow down"}, True),
        ({"error": "RateLimitError", "score": 1}, False),
        ({"error": "AssertionError: expected a rate limit, got status 500"}, False),
        ({"error": "Error code: 429 - request too large"}, False),
        ({"error": "timeout"}, False),
        ({"response": "I added a rate limit, which answers 429"}, False),
        ({"name": "rate-limiter", "tokens": "429"}, False),
    ],
)
def test_whose_failure_a_row_tells_of(cells, is_the_providers):
    path = write_csv("t.csv", [{"task": "a", "score": 0} | cells, {"task": "b", "score": 1}])
    effortgate.import_(path)
    session = only_session(tags={"task": "a"})
    assert (session.status == "infra_failure", session.reward is None) == (is_the_providers, is_the_providers)
