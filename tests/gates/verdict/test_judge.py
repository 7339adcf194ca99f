"""The judge, given one look at two arms' finished sessions."""

import csv
import math

import pytest

from effortgate.gates.verdict.evidence import ArmSessions, Evidence
from effortgate.gates.verdict.judge import cell_result, judge
from effortgate.tracking.sessions.brief import SessionBrief


def session(task, reward, **more):
    return SessionBrief("s", "h", reward=reward, tags={} if task is None else {"task": str(task)}, **more)


def on_tasks(rewards, first=0, **more):
    return [session(first + index, reward, **more) for index, reward in enumerate(rewards)]


def look(control, treatment, lost=0):
    arms = ArmSessions("high", control), ArmSessions("medium", treatment, lost)
    return cell_result(judge(Evidence(*arms, "one_look", 0.05, 0.1)), "c")


def test_tasks_are_paired_and_tallied():
    found = look(on_tasks([0] + [1] * 29, cost_usd=2), on_tasks([1] + [0] * 12 + [1] * 17, cost_usd=1)[::-1])
    assert (found.paired, found.n_tasks, found.verdict) == (True, 30, "worse")
    assert (found.tasks_won, found.tasks_lost, found.tasks_tied) == (1, 12, 17)
    assert (found.low, found.high) == pytest.approx((-0.6044, -0.1290), abs=5e-5)
    assert (found.cost_ratio, found.break_even_usd) == pytest.approx((0.5, 1 / 0.6044), abs=5e-4)


def test_repeats_are_averaged_and_add_no_certainty():
    found = look(on_tasks([1] * 5) * 40, on_tasks([0] * 5) * 40)
    assert (found.n_tasks, found.difference, found.low, found.verdict) == (5, -1, None, "inconclusive")
    assert found.reason == "the arms share only 5 tasks, and a verdict needs 10"
    uneven = look(on_tasks([1] * 10), on_tasks([1] * 10) + [session(0, 0)] * 9)
    assert (uneven.mean_treatment, uneven.n_treatment) == (pytest.approx(0.91), 19)


@pytest.mark.parametrize(("shared", "paired"), [(80, True), (79, False)])
def test_pairing_needs_four_fifths_of_each_arms_tasks(shared, paired):
    found = look(on_tasks([1] * shared + [0] * (100 - shared)), on_tasks([1] * shared))
    assert (found.paired, found.n_control) == (paired, 80 if paired else 100)
    assert found.difference == pytest.approx(0 if paired else 0.21)


def test_sessions_without_a_task_count_against_pairing():
    found = look(on_tasks([1] * 10) + [session(None, 0)] * 90, on_tasks([1] * 10))
    assert (found.paired, found.n_tasks, found.mean_control) == (False, None, 0.1)


def test_unpaired_repeats_are_one_observation():
    once = look(on_tasks([1, 1, 0]), on_tasks([0, 0, 1], first=3))
    repeated = look(on_tasks([1, 1, 0]) * 50, on_tasks([0, 0, 1], first=3) * 50)
    assert (repeated.low, repeated.high, repeated.verdict) == (once.low, once.high, "inconclusive")


def test_costs_are_compared_on_tasks_where_both_are_known():
    control = on_tasks([1] * 10, cost_usd=2) + on_tasks([1] * 10, first=10, cost_usd=100)
    treatment = on_tasks([1] * 10, cost_usd=1) + on_tasks([1] * 10, first=10)
    assert look(control, treatment).cost_ratio == 0.5


@pytest.mark.parametrize(("lost", "verdict"), [(1, "no_worse"), (5, "inconclusive"), (15, "inconclusive")])
def test_a_verdict_must_survive_the_losses(lost, verdict):
    found = look(on_tasks([1] * (60 + lost)), on_tasks([1] * 60), lost)
    assert (found.verdict, bool(found.objection)) == (verdict, verdict == "inconclusive")
    assert verdict == "no_worse" or f"medium lost {lost} of {60 + lost}" in found.reason


@pytest.mark.parametrize(("status", "reward", "verdict"), [("interrupted", 1, "inconclusive"), ("timeout", 0, "worse")])
def test_crashes_block_a_verdict_only_if_a_check_rewarded_them(status, reward, verdict):
    control = on_tasks([1] * 50, reward_source="check")
    assert look(control, on_tasks([reward] * 50, reward_source="check", status=status)).verdict == verdict


def test_an_empty_arm_is_named():
    assert look(on_tasks([1, 0]), []).reason == "medium has no sessions"


@pytest.mark.parametrize(
    ("control", "treatment", "interval", "ratio"),
    [
        ("claude-opus-4-5", "gemini-3-pro-preview", (-0.002, -0.0326, 0.0286), 0.638),
        ("gpt-5.1-codex", "gpt-5.1", (0, -0.0337, 0.0337), 0.520),
        ("gpt-5.1", "gpt-5", (-0.010, -0.0425, 0.0225), 0.916),
        ("claude-opus-4-5", "claude-sonnet-4-5", (-0.038, -0.0704, -0.0056), 0.774),
        ("gpt-5", "gpt-5-mini", (-0.052, -0.0881, -0.0159), 0.127),
        ("claude-opus-4-5", "gpt-5", (-0.094, -0.1288, -0.0592), 0.389),
        ("gpt-5-mini", "gpt-5-nano", (-0.250, -0.2957, -0.2043), 1.073),
    ],
)
def test_swe_bench(samples, control, treatment, interval, ratio):
    by_model = {}
    for row in csv.DictReader((samples / "benchmarks/swe_bench.csv").read_text().splitlines()):
        found = session(row["instance_id"], float(row["resolved"] == "True"), cost_usd=float(row["cost"]))
        by_model.setdefault(row["model"], []).append(found)
    found = look(by_model[control], by_model[treatment])
    assert (found.difference, found.low, found.high) == pytest.approx(interval, abs=5e-5)
    assert found.cost_ratio == pytest.approx(ratio, abs=5e-4)


def test_unpaired_pass_rates_differ_falsely_at_most_one_time_in_twenty():
    """By enumeration, at the pass rate and a size where the interval alone misses 5.2% of the time."""
    arms = [[session(None, float(index < passes)) for index in range(30)] for passes in range(31)]
    chance = [math.comb(30, passes) / 2**30 for passes in range(31)]
    looks = [(look(arms[a], arms[b]), chance[a] * chance[b]) for a in range(31) for b in range(31)]
    assert sum(weight for found, weight in looks if not found.low <= 0 <= found.high) > 0.05
    assert 0.02 < sum(weight for found, weight in looks if found.verdict in ("better", "worse")) <= 0.05
