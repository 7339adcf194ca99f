import json
import random

import pandas
import pytest
from click.testing import CliRunner

import effortgate
from effortgate import InputError
from effortgate.cli.root import root
from support import write, write_csv


def rows(effort, rewards, **columns):
    cost = 2 if effort == "high" else 1
    return [
        {"task": f"t{task}", "effort": effort, "reward": reward, "cost_usd": cost} | columns
        for task, reward in enumerate(rewards)
    ]


def command(*arguments, status):
    done = CliRunner().invoke(root, ["compare", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout


def figures(cell):
    return pytest.approx([cell.difference, cell.low, cell.high], abs=5e-5)


@pytest.fixture
def results():
    """100 tasks, easy first, run on high and then on medium, which is 0.15 worse on each."""
    easy_first = [round(1 - task * 0.008, 3) for task in range(100)]
    return write_csv("results.csv", rows("high", easy_first) + rows("medium", [x - 0.15 for x in easy_first]))


def test_a_file_gives_its_verdict_and_nothing_is_stored(results, tmp_path):
    before = set(tmp_path.rglob("*"))
    lines = command(results, status=0).splitlines()
    assert lines[0] == "medium is worse than high, at 0.5× the cost."
    text = " ".join(" ".join(lines).split())
    assert "reward -0.150 (-0.186 to -0.114) Reward 0.454 against 0.604" in text
    assert "Cost $1.00 against $2.00 a session: 0.5×, from 0.5× to 0.5× Break-even $5.37" in text
    assert "100 that both ran: 0 won, 100 lost, 0 tied" in text
    assert set(tmp_path.rglob("*")) == before


def test_the_json_has_the_documented_keys(results):
    result = json.loads(command(results, "--json", status=0))
    assert {"summary", "warnings", "excluded", "cells"} <= result.keys()
    keys = "model category control treatment paired n_tasks n_control n_treatment mean_control mean_treatment "
    keys += "difference low high cost_ratio verdict reason break_even_usd"
    assert set(keys.split()) <= result["cells"][0].keys()


def test_a_file_a_dataframe_and_the_home_agree(results):
    from_file = effortgate.compare(results, harness="my-agent")
    assert effortgate.compare(pandas.read_csv(results), harness="my-agent").cells == from_file.cells
    effortgate.import_(results, harness="my-agent")
    assert effortgate.compare().cells == from_file.cells


def test_an_empty_home_is_inconclusive():
    assert command(status=3).startswith("Nothing to compare: there are no sessions.")


def test_five_repeated_tasks_with_no_mean_effect_give_no_verdict():
    rng = random.Random(0)
    chances = {"high": [0.9, 0.1, 0.7, 0.3, 0.5], "medium": [0.1, 0.9, 0.3, 0.7, 0.5]}
    table = [
        row
        for _ in range(40)
        for arm, each in chances.items()
        for row in rows(arm, [int(rng.random() < p) for p in each])
    ]
    assert "share only 5 tasks" in command(write_csv("five.csv", table), status=3)


def test_scores_on_another_scale_are_refused_until_it_is_named():
    scores = write_csv("scores.csv", rows("high", [5, 4, 5, 1] * 10) + rows("medium", [1, 2, 1, 1] * 10))
    with pytest.raises(InputError, match="--reward-scale"):
        effortgate.compare(scores)
    (cell,) = effortgate.compare(scores, reward_scale="1:5").cells
    assert (cell.verdict, cell.difference) == ("worse", pytest.approx(-0.625))


def test_one_refused_file_stops_the_comparison(results):
    with pytest.raises(InputError, match=r"missing\.csv"):
        effortgate.compare([results, "missing.csv"])


def test_a_refused_json_file_in_a_folder_is_only_a_warning(results):
    write("other.json", json.dumps(rows("low", [5, 4, 3])))
    comparison = effortgate.compare(".")
    assert comparison.warnings[0] == "This leaves out 1 file that could not be read."
    assert [cell.treatment for cell in comparison.cells] == ["medium"]
    with pytest.raises(InputError, match=r"other\.json"):
        effortgate.compare([results, "other.json"])


def test_a_typo_is_one_loss_of_its_arm():
    table = write_csv("typo.csv", rows("high", [1] * 100) + rows("low", [0] * 99 + ["O"]))
    comparison = effortgate.compare(table)
    assert comparison.excluded_by_arm == {"high": {"unshared_task": 1}, "low": {"refused": 1}}
    assert comparison.warnings[0].startswith("typo.csv:201:")
    assert comparison.cells[0].verdict == "worse"


def test_filters_respell_names_and_count_what_they_leave_out():
    table = []
    for model in ("claude-sonnet-5-6", "gpt-5.5"):
        for category in ("code", "triage"):
            for effort in ("high", "low"):
                table += rows(effort, [1] * 10, model=model, category=category)
    comparison = effortgate.compare(
        write_csv("all.csv", table), models="anthropic/claude-sonnet-5-6", categories="code", control="LOW"
    )
    assert [(cell.model, cell.category, cell.control) for cell in comparison.cells] == [
        ("claude-sonnet-5-6", "code", "low")
    ]
    assert comparison.excluded == {"other_category": 40, "other_model": 20}


def test_a_category_names_rows_where_none_has_one(results):
    assert effortgate.compare(results, categories="code").cells[0].category == "code"


def test_any_column_can_vary():
    table = rows("high", [0] * 20, prompt_version="v1") + rows("high", [1] * 20, prompt_version="v2")
    comparison = effortgate.compare(pandas.DataFrame(table), vary="prompt_version", control="v1")
    assert comparison.summary == "v2 is better than v1 at high effort, at 1× the cost."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"margin": 10}, "margin 10 must lie between 0 and 1"),
        ({"margin": float("nan")}, "not a finite number"),
        ({"control": "high", "treatments": "HIGH"}, "both the control and a treatment"),
        ({"control": "default"}, "does not name one effort"),
        ({"effort": "high"}, "needs --vary"),
        ({"output": "./results.csv"}, "the report cannot replace it"),
        ({"output": "results.csv/report.md"}, "cannot be written"),
        ({"paths": []}, "list of paths is empty"),
        ({"paths": None, "reward_scale": "1:5"}, "need a PATH"),
    ],
)
def test_bad_arguments_are_named(results, arguments, message):
    with pytest.raises(InputError, match=message):
        effortgate.compare(**{"paths": results} | arguments)


def test_a_harbor_job_is_compared_by_task_on_the_efforts_it_asked_for():
    for effort, reward in (("high", 1.0), ("low", 0.0)):
        for task in range(12):
            trial = {
                "id": f"{effort}-{task}",
                "task_name": f"task-{task}",
                "trial_name": f"task-{task}__{effort}",
                "config": {"agent": {"name": "codex", "model_name": "gpt-5.5", "kwargs": {"reasoning_effort": effort}}},
                "agent_info": {"name": "codex", "version": "1", "model_info": None},
                "agent_result": {"cost_usd": 1 + reward},
                "verifier_result": {"rewards": {"reward": reward}},
            }
            write(f"jobs/{effort}/task-{task}__{effort}/result.json", json.dumps(trial))
    comparison = effortgate.compare("jobs")
    assert comparison.summary == "low is worse than high on gpt-5.5, at 0.5× the cost."
    assert (comparison.cells[0].n_tasks, comparison.cells[0].n_control) == (12, 12)
    assert any("For 24 sessions the effort is only a hint" in warning for warning in comparison.warnings)


@pytest.mark.parametrize(
    ("control", "treatment", "expected", "cost", "verdict"),
    [
        ("claude-opus-4-5", "gemini-3-pro-preview", [-0.002, -0.0326, 0.0286], 0.638, "no_worse"),
        ("gpt-5.1-codex", "gpt-5.1", [0, -0.0337, 0.0337], 0.520, "no_worse"),
        ("gpt-5.1", "gpt-5", [-0.010, -0.0425, 0.0225], 0.916, "no_worse"),
        ("claude-opus-4-5", "claude-sonnet-4-5", [-0.038, -0.0704, -0.0056], 0.774, "worse"),
        ("gpt-5", "gpt-5-mini", [-0.052, -0.0881, -0.0159], 0.127, "worse"),
        ("claude-opus-4-5", "gpt-5", [-0.094, -0.1288, -0.0592], 0.389, "worse"),
        ("gpt-5-mini", "gpt-5-nano", [-0.250, -0.2957, -0.2043], 1.073, "worse"),
    ],
)
def test_swe_bench(samples, control, treatment, expected, cost, verdict):
    path = samples / "benchmarks/swe_bench.csv"
    (cell,) = effortgate.compare(path, vary="model", control=control, treatments=treatment).cells
    assert (expected, cost) == (figures(cell), pytest.approx(cell.cost_ratio, abs=5e-4))
    assert (cell.n_tasks, cell.verdict) == (500, verdict)


@pytest.mark.parametrize(
    ("model", "expected"),
    [("grok-4.20-beta", [0.0054, -0.0623, 0.0731]), ("grok-4.20-multi-agent-beta", [-0.0075, -0.0488, 0.0337])],
)
def test_judged_scores(samples, model, expected):
    reading = {"columns": {"reward": "consensus_score"}, "reward_scale": "0:2", "split_effort": True}
    (cell,) = effortgate.compare(samples / "benchmarks/judged_scores.jsonl", models=f"x-ai/{model}", **reading).cells
    assert (cell.treatment, cell.control, cell.n_tasks, cell.verdict) == ("low", "xhigh", 155, "no_worse")
    assert expected == figures(cell)


@pytest.mark.parametrize(
    ("model", "treatment", "expected", "cost"),
    [
        ("gpt-5.2", "xhigh", [-0.0333, -0.2264, 0.1597], 1.143),
        ("claude-4.5-opus", "low", [-0.0667, -0.2455, 0.1122], 0.280),
        ("gemini-3-pro-preview", "low", [-0.5333, -0.7553, -0.3113], 0.023),
    ],
)
def test_effort_runs(samples, model, treatment, expected, cost):
    (cell,) = effortgate.compare(samples / "effort_runs.csv", models=model, control="high", treatments=treatment).cells
    assert (expected, cost) == (figures(cell), pytest.approx(cell.cost_ratio, abs=5e-4))
    assert cell.n_tasks == 30


@pytest.mark.parametrize(
    ("arguments", "status", "answer"),
    [
        ("benchmarks/swe_bench.csv --vary model", 0, "gemini-3-pro-preview is no worse than claude-opus-4-5, at 0.64×"),
        (
            "benchmarks/judged_scores.jsonl --column reward=consensus_score --reward-scale 0:2 --split-effort",
            0,
            "Use the cheaper of low and xhigh effort for both kinds of work.",
        ),
        (
            "benchmarks/nested_results.json --column task=puzzleId --split-effort",
            3,
            "There is no verdict for any of the 2 kinds of work.",
        ),
        ("effort_runs.csv", 3, "Keep high effort for 2 of the 10 kinds of work."),
    ],
)
def test_each_published_file_needs_one_command(samples, arguments, status, answer):
    name, *options = arguments.split()
    assert command(samples / name, *options, status=status).startswith(answer)
