from collections import Counter

import numpy as np
import pytest

from effortgate.experiments.assignment import next_in_block
from effortgate.experiments.normalisation import Baselines
from effortgate.experiments.routing.learner import Learner
from effortgate.experiments.routing.policies import draw_arms, posterior
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Routing, Settings

PARENT, LOW, HIGH = Arm("claude-code", "m"), Arm("claude-code", "m", "low"), Arm("claude-code", "m", "high")


def row(reward, effort="low", source="explicit", **more):
    return SessionBrief(
        "s",
        **{"harness": "claude-code", "model": "m", "category": "c"} | more,
        effort=effort,
        reward=reward,
        reward_source=source,
    )


def learned(rows, **routing):
    learner = Learner(Settings(default_effort={"claude-code:m": "high"}, routing=Routing(**routing)))
    return learner, [learner.update(each) for each in rows]


@pytest.mark.parametrize(
    ("session", "arms"),
    [
        (row(1), [PARENT, LOW]),
        (row(1, effort_source="hint"), [PARENT, LOW]),
        (row(1, "high"), [PARENT]),
        (row(1, None), [PARENT]),
        (row(1, "mixed"), [PARENT]),
        (row(1, model="mixed"), []),
        (row(None), []),
        (row(1, "xhigh", model="claude-opus-4-7"), [Arm("claude-code", "claude-opus-4-7")]),
        (row(1, "high", harness="codex"), [Arm("codex", "m"), Arm("codex", "m", "high")]),
    ],
)
def test_which_arms_a_session_updates(session, arms):
    counters = learned([session])[0].learned.counters
    assert {arm: beta.updates for (category, arm), beta in counters.items() if category is None} == dict.fromkeys(
        arms, 1
    )


def test_decay_acts_on_the_excess_and_only_at_an_update():
    learner, _ = learned([row(0.8), row(0.5), row(1, "medium")], decay=0.9)
    assert (learner.counter(LOW).alpha, learner.counter(LOW).beta) == pytest.approx((1 + 0.72 + 0.5, 1 + 0.18 + 0.5))


def test_the_floor_streak():
    def low(effort="low"):
        return row(0.25, effort, "journal")

    rows = [low(), low(None), row(None), low(), row(0.1), low(), low(), row(0.26, source="journal"), low()]
    learner, outcomes = learned(rows, decay=1)
    assert outcomes == [
        "held_back",
        "held_back",
        "no_reward",
        "held_back",
        "updated",
        "penalised",
        "penalised",
        "updated",
        "held_back",
    ]
    assert learner.counter(LOW).alpha == learner.counter(PARENT).alpha == pytest.approx(1 + 0.1 + 0.25 + 0.25 + 0.26)


def test_the_posterior_is_the_documented_one():
    rewards = {
        ("a", LOW): [0.2, 0.4, 0.9],
        ("a", HIGH): [0.7],
        ("b", LOW): [0.5, 0.1],
        ("b", Arm("claude-code", "n", "low")): [1.0],
    }
    learner, _ = learned(
        [row(r, arm.effort, category=c, model=arm.model) for (c, arm), values in rewards.items() for r in values]
    )
    keys = [*rewards, ("b", HIGH)]
    k = np.array(
        [
            [
                0.2**2 * (c == d) + 0.05**2 * (a.model == b.model) + 0.03**2 * (a == b) + 0.06**2 * (c == d and a == b)
                for d, b in keys
            ]
            for c, a in keys
        ]
    )
    n, total = (np.array([function(rewards.get(key, [])) for key in keys]) for function in (len, sum))
    noise = (sum(np.var(values) * len(values) for values in rewards.values()) + 0.1) / (3 + 2)
    p = np.linalg.inv(np.linalg.inv(k) + np.diag(n / noise))
    mean, covariance = posterior(learner.learned.cells, keys)
    assert mean == pytest.approx(0.5 + p @ (total - 0.5 * n) / noise)
    assert covariance == pytest.approx(p, abs=1e-9)


@pytest.mark.parametrize("policy", ["pooled", "beta"])
@pytest.mark.parametrize(("price", "winner"), [(0, PARENT), (0.5, LOW)])
def test_sampling_favours_the_better_arm_until_cost_has_a_price(policy, price, winner):
    learner, _ = learned([row(0.3, cost_usd=1), row(0.9, "high", cost_usd=5)] * 100)
    rng = np.random.default_rng(0)
    wins = Counter(
        max(draw_arms(learner, "c", [LOW, PARENT], policy, price, rng), key=lambda d: d.score).arm for _ in range(50)
    )
    assert wins[winner] >= 48


def test_a_half_life_forgets():
    rows = [row(0.9)] * 500 + [row(0.1)] * 200
    means = [
        draw_arms(learned(rows, half_life=h)[0], "c", [LOW], "pooled", 0, np.random.default_rng(0))[0].mean
        for h in (0, 20)
    ]
    assert means == pytest.approx([0.67, 0.1], abs=0.01)


def test_blocks_hold_each_arm_twice_in_every_order():
    rng, counts, blocks = np.random.default_rng(0), Counter(), set()
    for _ in range(100):
        block = ""
        for _ in range(4):
            block += next_in_block("ab", counts, rng)
            counts[block[-1]] += 1
        blocks.add(block)
    assert blocks == {"aabb", "abab", "abba", "baab", "baba", "bbaa"}


@pytest.mark.parametrize(
    ("mean", "raw", "normalised"),
    [
        (0.353, 0.45, 0.47),
        (0.353, 0.1, 0.12),
        (0.567, 0.45, 0.256),
        (0.567, 0.9, 0.706),
        (0.567, 0.1, 0),
        (0.353, 1, 1),
    ],
)
def test_normalisation_examples(mean, raw, normalised):
    assert Baselines(0.373, {"c": mean}).normalise(raw, "c") == pytest.approx(normalised)


def test_a_small_category_keeps_its_raw_rewards():
    baselines = Baselines.of(
        [row(0.9, category="small")] * 9 + [row(0.2, category="large")] * 10 + [row(None, category="small")]
    )
    assert (baselines.normalise(0.9, "small"), baselines.normalise(0.2, "large")) == (0.9, pytest.approx(10.1 / 19))
