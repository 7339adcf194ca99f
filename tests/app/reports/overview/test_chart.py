"""No point or label of a chart hides another, whatever the means."""

from itertools import combinations

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from effortgate.reports.overview.chart import lay_out, reward_range
from effortgate.reports.overview.curves import EffortMeans
from effortgate.reports.overview.placement import Box, spread


def means(effort, reward, cost):
    return EffortMeans(effort, 9, reward, max(0.0, reward - 0.2), min(1.0, reward + 0.2), cost, 0)


some_means = st.builds(
    means,
    st.sampled_from(["low", "medium", "xhigh", None, "32000", "最大" * 20, "W" * 90]),
    st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1),
    st.sampled_from([None, 0.0, 1.0, 1.01]) | st.floats(1e-6, 1e4),
)


@given(st.lists(some_means, min_size=1, max_size=12))
@example([means("medium", 1.0, 2.0)] * 20)
@example([means("medium", 0.0, 0.0)] * 7)
def test_nothing_hides_anything_or_leaves_the_chart(efforts):
    chart = lay_out(efforts, reward_range(efforts))
    boxes = [box for point in chart.points for box in (point.mark.dot, point.label.box)]
    assert not [pair for pair in combinations(boxes, 2) if pair[0].overlaps(pair[1])]
    assert all(Box(0, 0, chart.width, chart.height).contains(box) for box in boxes)


@pytest.mark.parametrize("costs", [(0.5, 1.0), (0.001, 10.0)])
def test_a_point_lies_on_the_ticks_of_its_figures(costs):
    efforts = [means("low", 0.25, costs[0]), means("high", 0.75, costs[1])]
    chart = lay_out(efforts, (0.0, 1.0))
    across = {float(tick.text[1:]): tick.at for tick in chart.cost_ticks}
    up = {float(tick.text): tick.at for tick in chart.reward_ticks}
    assert [(point.mark.x, point.mark.y) for point in chart.points] == [
        pytest.approx((across[one.cost], up[one.reward])) for one in efforts
    ]
    assert ("log scale" in chart.cost_title, chart.moved) == (costs[0] < 0.01, False)


def test_points_move_apart_evenly_and_only_where_they_must():
    assert spread([100, 200, 100, 0], 0, 300) == [94, 200, 106, 0]


def test_a_reward_axis_is_never_so_narrow_that_noise_looks_like_a_gap():
    assert reward_range([EffortMeans("low", 900, 0.99, 0.98, 1.0, 1.0, 0)]) == (0.5, 1.0)
