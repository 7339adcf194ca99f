"""The order, the budget and the retries, without a process."""

from collections import Counter

import pytest

from effortgate.experiments.definition import experiments_from, new_tasks_event, shuffled, start_event
from effortgate.experiments.replay.history import Slot
from effortgate.experiments.replay.rounds import Turns
from effortgate.experiments.replay.schedule import Retries, costs_of, next_slot
from effortgate.gates.replay.search import Search
from replay_histories import Story
from support import at


def wanted(story):
    return Search.of(story.history).wanted(ahead=1000)


def upcoming(story, in_flight=()):
    return next_slot(story.history, wanted(story), costs_of(story.history.attempts), in_flight, Retries(5))


def test_the_order_of_tasks_follows_the_seed_alone():
    tasks = [f"t{number}" for number in range(30)]
    assert shuffled(tasks, 1) == shuffled(reversed(tasks), 1) != shuffled(tasks, 2) != tasks


def test_each_arm_goes_first_about_as_often():
    assert 160 < Counter(slot.arm for slot in list(wanted(Story(400)))[::2])["high"] < 240


def test_each_round_has_every_task_once_in_an_order_of_its_own():
    replay = Story(20, repeats=3).replay
    turns = list(Turns(replay))
    rounds = [[turn.task for turn in turns if turn.repeats == (number,)] for number in range(3)]
    assert [turn.task for turn in turns] == rounds[0] + rounds[1] + rounds[2]
    assert (rounds[0], len(set(map(tuple, rounds))), len(set(map(frozenset, rounds)))) == (replay.tasks, 3, 1)
    assert list(Turns(replay.with_repeats("auto")))[:60] == turns


def test_tasks_that_are_added_in_a_later_round_move_no_turn_of_it():
    replay = Story(5, repeats=3).replay
    added = new_tasks_event(replay, "g", {"new": ""}, at(1), first_round=1)
    turns = list(Turns(experiments_from([start_event(replay)], [added], [])[0]))
    assert (turns[:10], turns[10], len(turns)) == (list(Turns(replay))[:10], ("new", (1,)), 17)


def test_an_extension_comes_after_all_earlier_tasks_and_is_shuffled():
    replay = Story(5).replay
    new = dict.fromkeys("abcdefgh", "")
    twice = [new_tasks_event(replay, "g", new, at(minute)) for minute in (1, 2)]
    tasks = experiments_from([start_event(replay)], twice, [])[0].tasks
    assert tasks[:5] == replay.tasks
    assert sorted(tasks[5:]) == list(new) != tasks[5:]


def test_the_control_runs_alone_until_it_has_worked():
    story = Story()
    assert upcoming(story) == Slot("t0", "high")
    assert upcoming(story, [Slot("t0", "high")]) is None
    story.attempt(0, "high", None, status="infra_failure")
    assert upcoming(story) == Slot("t1", "high")
    story.attempt(1, "high", 0)
    assert upcoming(story).task == "t0"


def test_an_arm_of_unknown_cost_runs_one_at_a_time():
    story = Story()
    story.attempt(0, "high", 1)
    in_flight = []
    while slot := upcoming(story, in_flight):
        in_flight.append(slot)
    assert [slot.arm for slot in in_flight].count("low") == 1


def test_a_decided_treatment_gets_no_more_attempts():
    story = Story(12, treatments=["low", "medium"]).pairs([(1, 0)] * 9)
    assert Counter(slot.arm for slot in wanted(story)) == {"high": 3, "medium": 12}


def test_the_budget_counts_retries_killed_attempts_and_those_in_flight():
    story = Story().pairs([(1, 1)])
    story.attempt(1, "low", None, status="infra_failure", cost_usd=0.25)
    story.attempt(1, "low", None, status="infra_failure", cost_usd=None)
    story.attempt(1, "low", None, status="interrupted", cost_usd=0.25)
    story.attempt(1, "high", None, status="interrupted", cost_usd=None)
    spending = costs_of(story.history.attempts)
    assert spending == (3.5, 2, {"high": 2, "low": 1}, [])
    assert spending.allows(8.5, ["high", "low"])
    assert not spending.allows(8.49, ["high", "low"])
    assert not spending.allows(7, ["unseen"])


@pytest.mark.parametrize(
    "facts",
    [{"cost_usd": None}, {"cost_source": "partial"}, {"cost_usd": None, "status": "timeout", "output_tokens": 5}],
)
def test_a_cost_that_is_not_all_known_is_unknown(facts):
    story = Story().pairs([(1, 1)])
    story.attempt(1, "high", 1, **facts)
    assert len(costs_of(story.history.attempts).unknown) == 1


def test_an_unpriced_attempt_that_was_cut_short_counts_at_its_arms_usual_cost():
    story = Story()
    story.attempt(0, "high", None, status="interrupted", cost_usd=None, output_tokens=5)
    assert len(costs_of(story.history.attempts).unknown) == 1
    story.pairs([(1, 1)])
    story.attempt(1, "low", None, status="infra_failure", cost_usd=0.25, cost_source="partial")
    spending = costs_of(story.history.attempts)
    assert (spending.known, spending.assumed, spending.unknown) == (3.25, 2.75, [])


def test_an_agent_that_always_hangs_unrecorded_cannot_run_without_bound():
    story = Story()
    unknown = []
    for task in range(3):
        story.attempt(task, "high", 0, status="timeout", cost_usd=None)
        unknown.append(len(costs_of(story.history.attempts).unknown))
    assert unknown == [0, 0, 3]


def test_a_slot_is_given_up_only_after_its_arm_has_worked_elsewhere():
    retries, slot = Retries(first_wait=5), Slot("t0", "low")
    waits = []
    for _ in range(4):
        assert not retries.note_failure(slot, "provider", now=0)
        waits.append(retries.not_before)
    assert waits == [5, 15, 45, 45]
    retries.note_result(Slot("t1", "high"))
    assert slot in retries.set_aside
    retries.note_result(Slot("t1", "low"))
    assert slot not in retries.set_aside
    assert retries.note_failure(slot, "provider", now=0)


def test_an_arm_that_fails_on_task_after_task_stops_the_replay():
    retries = Retries(first_wait=5)
    stops = []
    for task in "abc":
        assert not retries.note_failure(Slot(task, "low"), "result", now=0)
        stops.append(retries.cannot_work("low", has_worked=True))
    assert stops == [False, False, True]
