"""What `mlflow.genai.evaluate` stored, with code scorers."""

import sqlite3
from contextlib import closing, suppress

import mlflow
import pytest
from mlflow.genai import evaluate, scorer

import effortgate
from support import SONNET
from their_mlflow import PRIVATE

pytestmark = pytest.mark.slow
TASKS = 5


@scorer
def correct(outputs):
    if outputs == "unreadable":
        raise ValueError("the scorer broke")
    return outputs == "right"


@scorer
def brief(outputs):
    return "yes"


@scorer(name="correct")
def lenient(outputs):
    return True


def evaluation(params, answers, scorers=(correct,), name=None, cost=None, backwards=False, predict=None):
    """The tasks' inputs differ only far beyond the part that MLflow keeps as a preview."""

    @mlflow.trace
    def answer(question, number):
        with mlflow.start_span("model", span_type="LLM") as span:
            usage = {"input_tokens": 3000, "output_tokens": 100, "cache_read_input_tokens": 2000, "total_tokens": 3100}
            span.set_attributes({"mlflow.llm.model": "my-model", "mlflow.chat.tokenUsage": usage})
            if cost:
                span.set_attribute("mlflow.llm.cost", {"input_cost": cost, "output_cost": 0, "total_cost": cost})
        return answers[number] if number < len(answers) else "right"

    data = [{"inputs": {"question": f"{PRIVATE} " * 100, "number": number}} for number in range(TASKS)]
    with mlflow.start_run(run_name=name) as run:
        mlflow.log_params(params)
        evaluate(data=data[::-1] if backwards else data, predict_fn=predict or answer, scorers=list(scorers))
    return run.info.run_id


def test_evaluations_pair_by_their_inputs_and_no_text_is_stored(theirs, home, configure):
    configure("[prices.my-model]\ninput = 100\noutput = 1000\ncache_read = 10\n")
    evaluation({"effort": "high"}, [], cost=0.44)
    low = evaluation({"effort": "low"}, ["wrong", "unreadable"], backwards=True)
    found = theirs.compare()
    (cell,) = found.cells
    assert (cell.model, cell.n_tasks, cell.mean_control, cell.mean_treatment) == ("my-model", 4, 1, 0.75)
    assert (cell.cost_control, cell.cost_treatment) == pytest.approx((0.44, 0.1 + 0.1 + 0.02))
    assert found.excluded_by_arm["low"] == {"no_reward": 1}

    assert theirs.import_(harness="mine").new == 2 * TASKS
    assert {each.reward_source for each in effortgate.sessions()} == {"check", None}
    assert effortgate.compare().cells[0].difference == cell.difference
    assert not any(b"private" in path.read_bytes() for path in home.rglob("*") if path.is_file())

    traces = mlflow.search_traces(run_id=low, return_type="list")
    (failed,) = [each for trace in traces for each in trace.info.assessments if each.value is False]
    mlflow.override_feedback(trace_id=failed.trace_id, assessment_id=failed.assessment_id, value=True)
    result = theirs.import_(harness="mine")
    assert (result.updated, result.unchanged, effortgate.compare().cells[0].mean_treatment) == (1, 2 * TASKS - 1, 1)


@pytest.mark.parametrize("is_caught", [False, True])
def test_a_score_for_an_answer_that_the_provider_never_gave_does_not_count(theirs, home, is_caught):
    errors = {1: f"Error code: 529 - overloaded, {PRIVATE}", 2: "prompt is too long"}

    @mlflow.trace
    def ask(number):
        if number in errors:
            raise RuntimeError(errors[number])
        return "right"

    @mlflow.trace
    def predict(question, number):
        with suppress(*[RuntimeError] * is_caught):
            return ask(number)

    evaluation({"model": SONNET, "effort": "low"}, [])
    evaluation({"model": SONNET, "effort": "high"}, [], predict=predict)
    found = theirs.compare()
    assert (found.excluded_by_arm["high"], found.cells[0].mean_control) == ({"infra_failure": 1}, 0.75)
    assert "1 trace ended in the provider's failure" in " ".join(found.warnings)
    assert theirs.compare(columns={"status": "ignore"}).cells[0].mean_control == 0.6
    theirs.import_(harness="mine")
    assert not any(b"private" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_the_traces_of_one_row_are_one_attempt_with_all_of_their_cost(theirs):
    def ask(question, number):
        usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
        cost = {"input_cost": 0.25, "output_cost": 0, "total_cost": 0.25}
        attributes = {"mlflow.llm.model": "my-model", "mlflow.chat.tokenUsage": usage, "mlflow.llm.cost": cost}
        with mlflow.start_span("model", span_type="LLM", attributes=attributes) as span:
            span.set_inputs({"question": question, "number": number})
            span.set_outputs("right")
        return "right"

    evaluation({"effort": "low"}, [], cost=0.25)
    evaluation({"effort": "high"}, [], predict=lambda question, number: [ask(question, number) for _ in range(2)][-1])
    found = theirs.compare()
    assert (found.excluded, found.cells[0].n_tasks, found.cells[0].cost_control) == ({}, TASKS, 0.5)


@pytest.mark.parametrize("theirs", ["file"], indirect=True)
def test_a_scored_trace_counts_though_a_busy_store_lost_its_metadata(theirs):
    evaluation({"effort": "high"}, [])
    evaluation({"effort": "low"}, ["wrong"])
    with closing(sqlite3.connect(theirs.uri)) as db, db:
        db.execute("DELETE FROM trace_request_metadata")
    (cell,) = theirs.compare().cells
    assert (cell.n_tasks, cell.mean_treatment) == (TASKS, 0.8)


def test_the_arm_is_what_the_parameters_differ_in_or_else_the_run(theirs):
    def arms(**options):
        found = theirs.compare(**options)
        return found.vary, {arm for cell in found.cells for arm in (cell.control, cell.treatment)}

    evaluation({"model": SONNET, "prompt": "v1"}, [], name="first")
    second = evaluation({"model": SONNET, "prompt": "v1"}, ["wrong"], name="second")
    assert arms(control="first") == ("tag:run", {"first", "second"})
    theirs.client.delete_run(second)
    evaluation({"model": SONNET, "prompt": "v2"}, ["wrong"], name="third")
    assert arms() == ("tag:prompt", {"v1", "v2"})
    assert arms(vary="params.prompt")[1] == {"v1", "v2"}
    assert arms(vary="run")[1] == {"first", "third"}
    evaluation({"model": SONNET, "prompt": f"{PRIVATE} in full", "seed": 1, "api_key": "private"}, [])
    vary, names = arms()
    assert (vary, sorted(names)[1:]) == ("tag:params", [f"api_key=unset, prompt=v{n}, seed=unset" for n in (1, 2)])
    assert "private" not in str(names)


def test_of_several_scorers_one_is_asked_for(theirs):
    for effort, answers in (("high", []), ("low", ["wrong"])):
        evaluation({"effort": effort}, answers, [correct, brief])
    with pytest.raises(effortgate.InputError, match=r"brief.*correct.*--column reward=NAME"):
        theirs.compare()
    with pytest.raises(effortgate.InputError, match=r"no trace has the feedback .typo.*brief"):
        theirs.compare(columns={"reward": "typo"})
    means = [theirs.compare(columns={"reward": name}).cells[0].mean_treatment for name in ("Correct", "feedback.brief")]
    assert means == [0.8, 1]
    theirs.import_(columns={"reward": "correct", "brief": "tag"}, harness="mine")
    assert {each.tags["brief"] for each in effortgate.sessions()} == {"yes"}


def test_runs_whose_scorers_differ_are_not_compared(theirs):
    evaluation({"effort": "high"}, ["wrong"], name="strict")
    theirs.import_(harness="mine")
    evaluation({"effort": "low"}, ["wrong"], [lenient])
    with pytest.raises(effortgate.InputError, match=r"1 run had another scorer.*strict.*cannot be compared"):
        theirs.compare()
    evaluation({"effort": "medium"}, ["wrong"], [lenient])
    found = theirs.compare()
    assert [(cell.control, cell.treatment) for cell in found.cells] == [("medium", "low")]
    assert "(strict), and is left out" in found.warnings[0]
    theirs.import_(harness="mine")
    assert all("different scorers" in cell.reason for cell in effortgate.compare().cells)
