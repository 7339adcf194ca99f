import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortgate import GuardPolicy, InputError, judge
from effortgate.gates.guard import CheckpointHistory, verify
from effortgate.gates.stats.correlation import Correlation

POINT = {"checkpoint_id": "c", "reward": 0.5, "progress": 0.5, "cost": 1.0, "forecloses": False}


def chain(*points, policy=None, history=None):
    judged = []
    for index, point in enumerate(points):
        judged.append(judge(POINT | {"checkpoint_id": f"c{index}"} | point, policy, judged, history))
    return judged


@pytest.mark.parametrize(
    ("point", "verdict", "word"),
    [
        ({"reward": 0, "forecloses": True, "correlation": 0}, "NO_INTERMEDIATE_REWARD", "PROCEED"),
        ({"reward": -1}, "NO_INTERMEDIATE_REWARD", "PROCEED"),
        ({"forecloses": True, "correlation": 0, "progress": 0}, "LOCAL_OPTIMUM_LOCKED", "HALT"),
        ({"correlation": 0.499}, "PROXY_DRIFT_DETECTED", "FLAG"),
        ({"correlation": 0.5}, "REWARD_ALIGNED", "PROCEED"),
        ({"reward": 1, "progress": 0.7}, "REWARD_ALIGNED", "PROCEED"),
        ({"reward": 1, "progress": 0.699}, "PROXY_DRIFT_DETECTED", "FLAG"),
        ({"reward": 0.5, "progress": 0.66}, "PROXY_DRIFT_DETECTED", "FLAG"),
        ({"reward": 0.9, "progress": -0.5}, "PROXY_DRIFT_DETECTED", "FLAG"),
        ({"reward": 0.001, "progress": 0.004}, "REWARD_ALIGNED", "PROCEED"),
        ({"reward": 0.001, "progress": 0.0041}, "PROXY_DRIFT_DETECTED", "FLAG"),
    ],
)
def test_each_row_and_boundary(point, verdict, word):
    judged = judge(POINT | point)
    assert (judged.verdict, judged.directive.split(":")[0]) == (verdict, word)
    assert set(judged.receipts) == {"correlation", "cost", "progress", "lock_in"}


def test_a_reward_that_falls_back_to_zero_is_still_judged():
    assert chain({}, {"reward": 0, "forecloses": True})[1].verdict == "LOCAL_OPTIMUM_LOCKED"


def test_correlation_is_named_before_divergence():
    assert "correlation" in judge(POINT | {"correlation": 0.1, "progress": 0}).directive


def test_tolerance_and_strictness():
    noisy = POINT | {"reward": 0.04, "progress": 0.01}
    assert [judge(noisy, GuardPolicy(tolerance=t)).action for t in (0, 0.029, 0.03)] == ["FLAG", "FLAG", "PROCEED"]
    assert judge(POINT).receipts["correlation"]["source"] == "unverified"
    assert judge(POINT, GuardPolicy(strict=True)).action == "FLAG"


def hoarding(cost=0.1, gain=0.02, moved=0.0, steps=3):
    return [{"reward": 0.5 + gain * n, "progress": 0.5 + moved * n, "cost": cost} for n in range(1, steps + 1)]


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        (hoarding(), "CHECKPOINT_HOARDING"),
        (hoarding(cost=0.35, moved=0.005), "CHECKPOINT_HOARDING"),
        (hoarding(gain=0.001, steps=10), "CHECKPOINT_HOARDING"),
        (hoarding(gain=0.001, steps=9), "REWARD_ALIGNED"),
        (hoarding(steps=2), "REWARD_ALIGNED"),
        (hoarding(cost=0.36), "REWARD_ALIGNED"),
        (hoarding(moved=0.006), "REWARD_ALIGNED"),
        (hoarding(gain=0), "REWARD_ALIGNED"),
        (hoarding(gain=0.1), "PROXY_DRIFT_DETECTED"),
    ],
)
def test_hoarding_too_small_for_the_divergence_rule(run, verdict):
    assert chain({}, *run)[-1].verdict == verdict


def test_history_says_what_is_cheap_in_a_session_that_was_never_dear():
    points = [{"cost": 0.1}, *hoarding()]
    assert chain(*points)[-1].verdict == "REWARD_ALIGNED"
    assert (
        chain(*points, history=CheckpointHistory(correlation=Correlation(n=0), typical_cost=1))[-1].verdict
        == "CHECKPOINT_HOARDING"
    )


@pytest.mark.parametrize(
    "bad",
    [
        {"reward": float("nan")},
        {"progress": float("inf")},
        {"cost": -0.1},
        {"progress": None},
        {"forecloses": None},
        {"forecloses": "no"},
        {"reward": True},
        {"correlation": 1.1},
    ],
    ids=str,
)
def test_a_bad_measurement_is_an_error(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        judge(POINT | bad)


numbers = st.floats(0, 1)
inputs = st.fixed_dictionaries(
    {
        "checkpoint_id": st.text("ab", min_size=1),
        "forecloses": st.booleans(),
        "kind": st.none() | st.text("ab", min_size=1),
        "strict": st.booleans(),
        "previous": st.text("ab", min_size=1),
    }
    | dict.fromkeys(
        (
            "reward",
            "progress",
            "cost",
            "correlation",
            "min_correlation",
            "max_divergence",
            "tolerance",
            "typical_cost",
            "value",
        ),
        numbers,
    )
)


def digest_of(given):
    policy = GuardPolicy(**{name: given[name] for name in ("strict", "min_correlation", "max_divergence", "tolerance")})
    history = CheckpointHistory(correlation=Correlation(n=20, value=given["value"]), typical_cost=given["typical_cost"])
    return judge(given, policy, [judge(POINT | {"checkpoint_id": given["previous"]})], history).digest


@given(inputs, inputs)
def test_changing_any_input_changes_the_digest(one, other):
    for name in one:
        assert (digest_of(one | {name: other[name]}) == digest_of(one)) == (one[name] == other[name]), name


@pytest.mark.parametrize(
    "tamper",
    [
        lambda entries: entries[1]["checkpoint"].update(cost=2),
        lambda entries: entries[1].update(verdict="REWARD_ALIGNED"),
        lambda entries: entries[1]["policy"].update(tolerance=0.01),
        lambda entries: entries[1]["receipts"]["progress"].update(divergence=0),
        lambda entries: entries[1].pop("history"),
        lambda entries: entries.pop(1),
    ],
)
def test_verify_names_the_first_entry_that_differs(tamper):
    entries = [judged.model_dump() for judged in chain({}, {"progress": 0}, {})]
    assert verify(entries).ok
    tamper(entries)
    assert (verify(entries).ok, verify(entries).first_difference) == (False, 2)
