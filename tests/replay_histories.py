"""Builds a replay's history in memory, one attempt at a time."""

from itertools import islice

from msgspec.structs import replace

from effortgate.experiments.assignment import launch_of
from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.history import (
    Pause,
    Slot,
    assignment_for,
    attempt_event,
    give_up_event,
    history_of,
    pause_event,
)
from effortgate.gates.replay.readout import read_out
from effortgate.gates.replay.search import Search
from effortgate.tracking.basics.rewards import Rewards
from effortgate.tracking.sessions.brief import SessionBrief
from support import at


class Story:
    def __init__(self, n_tasks=100, **definition):
        tasks = [f"t{number}" for number in range(n_tasks)]
        defaults = {"id": "r", "name": "trial", "harness": "codex", "models": ["gpt-5.5"], "categories": ["replay"]}
        defaults |= {"control": "high", "treatments": ["low"], "started_at": at(0), "seed": 1, "timeout": 60}
        self.replay = Experiment(
            **defaults | definition,
            kind="replay",
            task_file="f",
            tasks=tasks,
            task_digests=dict.fromkeys(tasks, ""),
        )
        self.events, self.sessions = [], {}

    @property
    def now(self):
        return at(len(self.events) + 1)

    def attempt(self, task, arm, reward, repeat=0, **facts):
        slot = Slot(f"t{task}", arm, repeat)
        assignment = assignment_for(self.replay, slot, self.now)
        usual = {"harness": "codex", "model": "gpt-5.5", "effort": arm, "effort_source": "transcript"}
        usual |= {"cost_usd": 2.0 if arm == "high" else 1.0, "ended_at": self.now, "rewards": Rewards(check=reward)}
        self.sessions[assignment.id] = SessionBrief(assignment.id, assignment=assignment.id, **usual | facts)
        self.events.append(attempt_event(assignment, slot, "method"))
        return self.sessions[assignment.id]

    def pairs(self, rewards, first=0):
        for task, (control, treatment) in enumerate(rewards, first):
            self.attempt(task, "high", control)
            self.attempt(task, "low", treatment)
        return self

    def follow(self, reward_of, prices=None, most=600):
        """Run what the search asks for. A price is an arm's, or a task and arm's."""
        results = dict(self.history.results)
        search = Search(self.replay, results, self.history.dropped)
        for slot in islice(iter(lambda: next(search.wanted(0), None), None), most):
            arm = launch_of(self.replay, self.replay.cells[0], slot.arm).arm
            cost = {"cost_usd": prices.get(slot[:2], prices[slot.arm])} if prices else {}
            session = self.attempt(
                slot.task[1:], slot.arm, float(reward_of(slot)), slot.repeat, **arm._asdict(), **cost
            )
            results[slot] = replace(session, reward=session.rewards.check, reward_source="check")
            search.advance()
        return self

    def give_up(self, task, arm):
        self.events.append(give_up_event(self.history, Slot(f"t{task}", arm), self.now))

    def pause(self, stopped_by):
        self.events.append(pause_event(self.replay, Pause(self.now, stopped_by, 10)))

    @property
    def history(self):
        return history_of(self.replay, self.events, self.sessions)

    @property
    def readout(self):
        return read_out(self.history)
