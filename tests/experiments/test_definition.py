"""One type holds both kinds of experiment, and each is stored and shown with only its own fields."""

import pytest

from effortgate.experiments.definition import experiments_from, start_event, stop_event
from effortgate.experiments.drafting import Draft, define
from replay_histories import Story
from support import at

OF_A_REPLAY = {"task_file", "tasks", "task_digests", "rules", "repeats", "seed", "timeout", "cost_limit"}
OF_A_REPLAY |= {"overlay", "overlay_digests"}


def both_kinds():
    live = define(Draft("trial", "high", "low", "codex", "gpt-5.5", "code"), {}, at(0))
    return live, Story(3).replay


def test_only_a_replay_shows_the_fields_of_a_replay():
    live, replay = (experiment.model_dump(mode="json") for experiment in both_kinds())
    assert replay.keys() - live.keys() == OF_A_REPLAY


def test_the_kind_is_stored_as_that_of_the_event_and_the_two_kinds_share_their_names():
    live, replay = both_kinds()
    starts, stop = [start_event(live), start_event(replay)], stop_event(replay, at(5))
    assert [event.kind for event in (*starts, stop)] == ["experiment.start", "replay.start", "replay.stop"]
    assert not any("kind" in event.body for event in starts)
    read = [dict(experiment) for experiment in experiments_from(starts, [], [stop])]
    assert read == [dict(live), dict(replay) | {"name": "trial~r", "stopped_at": at(5)}]


def test_a_replay_that_has_lost_its_tasks_is_not_read_as_one_without_any():
    start = start_event(Story(3).replay)
    del start.body["tasks"]
    with pytest.raises(KeyError, match="tasks"):
        experiments_from([start], [], [])
