"""The window and its looks, on sessions built in memory."""

from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.definition import Experiment
from effortgate.gates.live.readout import read_out
from effortgate.gates.stats.intervals import Sample, compare
from effortgate.tracking.basics.rewards import Rewards
from effortgate.tracking.sessions.brief import SessionBrief
from support import at

WEEK = 7 * 24 * 60
NOISY, GOOD, BAD = [0.2, 0.8], [0.7, 0.9], [0.1, 0.3]


@dataclass
class World:
    rows: list = field(default_factory=list)
    assignments: dict = field(default_factory=dict)

    def add(self, minute, effort="high", reward=0.5, **more):
        fields = {"model": "m", "effort_source": "transcript", "category": "triage", "reward_source": "explicit"}
        fields |= {"cost_usd": 1.0 if effort == "high" else 0.6, "harness": "h"} | more
        self.rows.append(
            SessionBrief(f"s{len(self.rows)}", effort=effort, reward=reward, ended_at=at(minute), **fields)
        )

    def pairs(self, count, control=NOISY, treatment=NOISY, start=10, **more):
        for index in range(count):
            self.add(start + 2 * index, "high", control[index % len(control)], **more)
            self.add(start + 2 * index + 1, "medium", treatment[index % len(treatment)], **more)

    def assign(self, minute, arm):
        name = f"a{len(self.assignments)}"
        self.assignments[name] = Assignment(name, at(minute), at(minute + 600), "triage", "h", "m", arm, {}, "e", arm)
        return name

    def read(self, minute=100 * WEEK, **definition):
        defaults = {
            "id": "e",
            "name": "e",
            "harness": "h",
            "models": ["m"],
            "categories": ["triage"],
            "started_at": at(),
        }
        experiment = Experiment(**defaults | {"control": "high", "treatments": ["medium"]} | definition)
        return read_out(experiment, sorted(self.rows, key=lambda row: row.ended_at), self.assignments, at(minute))


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize(
    ("session", "reason"),
    [
        ({"minute": -1}, "before_start"),
        ({"effort": None, "effort_source": None}, "unknown_effort"),
        ({"effort": "mixed"}, "mixed_effort"),
        ({"effort_source": "hint"}, "hint_only"),
        ({"effort": "low"}, "other_arm"),
        ({"model": "mixed"}, "mixed_model"),
        ({"model": "other"}, "other_model"),
        ({"harness": "other"}, "other_harness"),
        ({"category": "code"}, "other_category"),
        ({"reward": None}, "no_reward"),
        ({"reward": None, "status": "infra_failure"}, "infra_failure"),
        ({"deleted": True}, "deleted"),
    ],
)
def test_only_an_attributable_session_opens_the_window(world, session, reason):
    world.add(**{"minute": 1} | session)
    readout = world.read()
    assert (readout.state, readout.opened_at, readout.excluded) == ("not_started", None, {reason: 1})
    assert "effortgate doctor" in readout.next_step
    world.add(3 * WEEK)
    assert (world.read(3 * WEEK).state, world.read(3 * WEEK).opened_at) == ("observing", at(3 * WEEK))


def test_since_and_trust_hint_admit_more_but_never_backdate(world):
    world.add(-5, effort_source="hint")
    readout = world.read(0, since=at(-100), trust_hint=True)
    assert (readout.opened_at, readout.retrospective) == (at(-5), True)


def test_there_is_no_verdict_before_release_however_clear_the_data(world):
    world.pairs(23, GOOD, BAD)
    readout = world.read(10 + WEEK - 1)
    (cell,) = readout.cells
    assert (readout.state, readout.released_at, cell.n_control, cell.target) == ("observing", None, 23, 24)
    assert (cell.verdict, cell.difference, cell.low, cell.mean_control, cell.cost_ratio) == (None,) * 5


def test_release_by_time_takes_an_unplanned_look(world):
    world.pairs(23, GOOD, BAD)
    readout = world.read(10 + WEEK)
    assert (readout.state, readout.released_at, readout.cells[0].verdict) == ("conclusive", at(10 + WEEK), "worse")
    expected, _ = compare(Sample.of((GOOD * 12)[:23]), Sample.of((BAD * 12)[:23]), 0.0005, 0.1)
    assert readout.cells[0].low == pytest.approx(expected.low)


def test_release_by_count_and_later_sessions_alter_no_verdict(world):
    world.pairs(24, BAD, GOOD)
    released = world.read(57)
    assert (released.released_at, released.summary) == (
        at(57),
        "medium is better than high for triage, at 0.6× the cost.",
    )
    world.pairs(200, GOOD, BAD, start=100)
    world.add(101, reward=None)
    advice = {"stale", "next_step", "pick"}
    assert world.read().model_dump(exclude=advice) == released.model_dump(exclude=advice)
    assert "has fallen" in world.read().stale


def test_equal_times_enter_together(world):
    for _ in range(30):
        world.add(5, "high", 0.9)
        world.add(5, "medium", 0.1)
    assert (world.read().cells[0].n_control, world.read().cells[0].looks[0].planned) == (30, True)


def test_the_first_decisive_look_stands_and_alpha_is_shared_and_an_empty_cell_is_named(world):
    world.pairs(24, BAD, GOOD)
    world.pairs(100, GOOD, BAD, start=100)
    readout = world.read(categories=["triage", "code"])
    full, empty = readout.cells
    assert (readout.state, full.verdict, full.n_control) == ("inconclusive", "better", 24)
    assert full.low == pytest.approx(compare(Sample.of(BAD * 12), Sample.of(GOOD * 12), 0.0055, 0.1)[0].low)
    assert (empty.verdict, empty.reason) == ("inconclusive", "the cell is empty")
    assert "code" in readout.summary


def test_each_extension_goes_to_the_next_look_and_the_fifth_closes_the_cell(world):
    world.pairs(400, [0, 1], [0, 1])
    for extensions, n in enumerate([24, 48, 96, 192, 384, 384]):
        (cell,) = world.read(extensions=[at(2000)] * extensions, margin=0.05).cells
        assert (cell.n_control, cell.verdict, cell.closed) == (n, "inconclusive", n == 384)


def test_an_extension_lasts_a_week_and_leaves_decided_cells_alone(world):
    world.pairs(24, GOOD, BAD, category="code")
    world.pairs(30)
    definition = {"categories": ["code", "triage"], "extensions": [at(2 * WEEK)]}
    during, after = world.read(3 * WEEK - 1, **definition), world.read(3 * WEEK, **definition)
    assert (during.state, [c.verdict for c in during.cells], during.cells[1].target) == (
        "observing",
        ["worse", None],
        48,
    )
    assert (after.state, after.released_at, after.cells[1].n_control) == ("inconclusive", at(3 * WEEK), 30)
    assert [look.planned for look in after.cells[1].looks] == [True, False]
    assert world.read(WEEK, **definition).extensions == 0


def test_equal_arms_read_no_worse_within_the_sessions_predicted(world):
    world.pairs(96, [0.3, 0.6], [0.3, 0.6])
    assert world.read().cells[0].sessions_needed == 96 - 24  # (2.6 + 0.84)² × 2 × 0.0267 ÷ 0.1² = 63
    assert world.read(extensions=[at(500)]).summary == "medium is no worse than high for triage, at 0.6× the cost."


def test_stop_is_a_last_unplanned_look(world):
    assert world.read(stopped_at=at(1)).state == "inconclusive"
    world.pairs(24, GOOD, BAD)
    readout = world.read(stopped_at=at(49))
    assert (readout.released_at, readout.cells[0].n_control, readout.cells[0].looks[0].planned) == (at(49), 20, False)


@pytest.mark.parametrize(
    "loss", [{"effort": "medium", "reward": None}, {"effort": "mixed", "selected_effort": "medium"}]
)
def test_unequal_losses_inside_the_window_block_a_verdict(world, loss):
    world.pairs(24, BAD, GOOD)
    for minute in (1, 500):
        for _ in range(15):
            world.add(minute, **loss)
    assert world.read().cells[0].verdict == "better"
    for _ in range(15):
        world.add(20, **loss)
    readout = world.read()
    assert (readout.cells[0].verdict, sum(readout.excluded_by_arm["medium"].values())) == ("inconclusive", 30)
    assert "high lost 0 of 24, medium lost 15 of 39" in readout.cells[0].reason


def test_mixed_reward_sources_block_a_verdict_unless_one_is_chosen(world):
    world.pairs(12, BAD, GOOD, rewards=Rewards(journal=0.5))
    world.pairs(12, BAD, GOOD, start=100, reward_source="journal", rewards=Rewards(journal=0.5))
    assert "mixes reward sources" in world.read().cells[0].reason
    assert world.read(reward_source="journal").cells[0].difference == 0


def test_a_pooled_cell_with_different_category_mixes_is_inconclusive(world):
    for index in range(24):
        world.add(index, "high", 0.2, category="hard" if index < 20 else "easy")
        world.add(index, "medium", 0.9, category="hard" if index < 4 else "easy")
    (cell,) = world.read(pool=True, categories=[]).cells
    assert (cell.verdict, "category mixes" in cell.reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("vary", "fields"),
    [
        ("model", lambda arm: {"model": arm}),
        ("harness", lambda arm: {"harness": arm}),
        ("tag:prompt", lambda arm: {"tags": {"prompt": arm}}),
    ],
)
def test_other_dimensions_vary_in_the_same_way(world, vary, fields):
    for index in range(24):
        world.add(index, None, 0.2, **fields("a"))
        world.add(index, None, 0.9, **fields("b"))
    free = {"model": {"models": []}, "harness": {"harness": None}}.get(vary, {})
    assert world.read(vary=vary, control="a", treatments=["b"], **free).cells[0].verdict == "better"
    assert world.read(vary=vary, control="a", treatments=["b"], effort="low", **free).state == "not_started"


def assigned_pairs(world, count):
    for index in range(count):
        for arm, reward in (("high", 0.2), ("medium", 0.9)):
            world.add(10 + index, arm, reward, assignment=world.assign(9 + index, arm))


def test_a_look_waits_for_earlier_assignments_and_includes_them(world):
    slow = world.assign(2, "high")
    assigned_pairs(world, 24)
    assert (world.read(100).state, "waits for 1" in world.read(100).summary) == ("observing", True)
    assert (world.read().released_at, world.read().excluded) == (at(2) + timedelta(hours=10), {"never_returned": 1})
    world.add(50, "medium", 0.0, assignment=world.assign(40, "medium"))
    world.add(200, "high", 0.2, assignment=slow)
    readout = world.read(200)
    assert (readout.released_at, readout.design) == (at(200), "randomised")
    assert (readout.cells[0].n_control, readout.cells[0].n_treatment) == (25, 24)


@pytest.mark.parametrize("assigned_to", [None, "medium"])
def test_one_session_not_run_as_assigned_makes_the_design_observational(world, assigned_to):
    assigned_pairs(world, 24)
    world.add(5, "high", assignment=assigned_to and world.assign(4, assigned_to))
    assert (world.read().design, "Observational" in world.read().warnings[0]) == ("observational", True)
    strict = world.read(assigned_only=True)
    assert (strict.design, strict.excluded) == ("randomised", {"not_as_assigned" if assigned_to else "not_assigned": 1})


def test_the_sample_ratio_is_checked(world):
    assigned_pairs(world, 24)
    for _ in range(40):
        world.add(12, "high", 0.2, assignment=world.assign(11, "high"))
    assert "sample ratio is 64 to 24" in world.read().cells[0].reason


@pytest.mark.parametrize(
    ("costs", "advice"), [((2, 1), "Use medium"), ((0, 2), "Keep high"), ((None, None), "Use whichever")]
)
def test_no_worse_advises_a_switch_only_if_it_is_cheaper(world, costs, advice):
    for index in range(100):
        for effort, cost in zip(("high", "medium"), costs, strict=True):
            world.add(index, effort, cost_usd=cost)
    assert world.read(per_cell=100).next_step.startswith(advice)


def test_the_reason_is_rare_failures_where_the_interval_alone_would_pass(world):
    world.pairs(24, [0.8], [0.8])
    (cell,) = world.read().cells
    assert (cell.low > -0.1, cell.verdict) == (True, "inconclusive")
    assert "rare failures" in cell.reason


def test_an_assignment_that_returns_after_it_expired_stays_lost_to_the_release(world):
    world.add(1, "high", 0.6)
    slow = [world.assign(2, "medium") for _ in range(10)]
    world.pairs(23, [0.6], [0.3])
    before = world.read()
    for name in slow:
        world.add(2 * WEEK, "medium", 1.0, assignment=name)
    assert (before.excluded, before.state) == ({"never_returned": 10}, "inconclusive")
    assert world.read().model_dump() == before.model_dump()
    extended = world.read(extensions=[at(3 * WEEK)])
    assert (extended.excluded, extended.cells[0].n_treatment) == ({}, 33)


@pytest.mark.parametrize(("rewards", "advice"), [((0.9, 0.8), "Use medium"), ((0.8, 0.9), "Use low")])
def test_one_treatment_is_advised_where_several_pass(world, rewards, advice):
    for minute in range(24):
        for effort, reward in zip(("high", "medium", "low"), (0.3, *rewards), strict=True):
            world.add(10 + minute, effort, reward)
    step = world.read(treatments=["medium", "low"]).next_step
    assert (step.startswith(advice), step.count("Use "), "passed too" in step) == (True, 1, True)


@pytest.mark.parametrize(("reward", "state"), [(None, "observing"), (0.5, "inconclusive")])
def test_a_running_session_holds_a_look_only_until_it_has_a_reward(world, reward, state):
    world.add(5, "high", reward, running=True, reward_source=reward and "explicit", assignment=world.assign(2, "high"))
    world.pairs(24)
    assert world.read(100).state == state


def test_partial_costs_are_pointed_out(world):
    world.pairs(21)
    world.pairs(3, start=100, cost_source="partial")
    assert any(warning.startswith("The cost of 6 sessions is partial") for warning in world.read().warnings)
