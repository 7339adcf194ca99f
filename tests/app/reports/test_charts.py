"""No point or label of a chart hides another, whatever the means."""

from itertools import combinations
from xml.etree.ElementTree import fromstring

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from effortgate.reports.blocks import CostChart, Look, LooksChart, Point
from effortgate.reports.charts import cost_chart, looks_chart, reward_range, text_width
from replay_histories import Story


def point(label, reward, cost):
    return Point(label, reward, cost, max(0.0, reward - 0.2), min(1.0, reward + 0.2))


def drawn(*points, **options):
    return fromstring(f"<div>{cost_chart(CostChart(points, **options))}</div>")


def centres(chart):
    return [(float(dot.get("cx")), float(dot.get("cy"))) for dot in chart.iter("circle")]


def boxes_of(chart):
    """Each point's and each label's left, top, right and bottom, within the plot."""
    boxes = [(x - 5, y - 5, x + 5, y + 5) for x, y in centres(chart)]
    for label in chart.findall(".//a/text"):
        width, baseline = text_width(label.text), float(label.get("y"))
        left = float(label.get("x")) - width * {"start": 0, "middle": 0.5, "end": 1}[label.get("text-anchor")]
        boxes.append((left, baseline - 12, left + width, baseline + 4))
    return boxes


def frame_of(chart):
    """What the view box shows, in the plot's own coordinates."""
    left, top, width, height = map(float, chart.find("svg").get("viewBox").split())
    for group in chart.iterfind(".//g[@transform]"):
        if group.find(".//circle") is not None:
            across, down = map(float, group.get("transform").removeprefix("translate(").removesuffix(")").split())
            left, top = left - across, top - down
    return left, top, left + width, top + height


def ticks(chart, side, coordinate):
    return {label.text: float(label.get(coordinate)) for label in chart.findall(f".//g[@class='axis {side}']/g/text")}


some_points = st.builds(
    point,
    st.sampled_from(["low", "medium", "xhigh", "unknown", "32000", "claude-opus-5-6@medium", "最大" * 20, "W" * 90]),
    st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1),
    st.sampled_from([None, 0.0, 1.0, 1.01]) | st.floats(1e-6, 1e4),
)


@given(st.lists(some_points, min_size=1, max_size=12))
@example([point("medium", 1.0, 2.0)] * 20)
@example([point("medium", 0.0, 0.0)] * 7)
def test_nothing_hides_anything_or_leaves_the_chart(points):
    chart = drawn(*points)
    boxes, frame = boxes_of(chart), frame_of(chart)
    assert len(boxes) == 2 * len(points)
    for a, b in combinations(boxes, 2):
        assert min(min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])) < 0.01
    assert all(frame[0] <= a[0] and frame[1] <= a[1] and a[2] <= frame[2] and a[3] <= frame[3] for a in boxes)


@pytest.mark.parametrize("costs", [(0.5, 1.0), (0.001, 10.0)])
def test_a_point_lies_on_the_ticks_of_its_figures(costs):
    chart = drawn(point("low", 0.25, costs[0]), point("high", 0.75, costs[1]), rewards=(0.0, 1.0))
    across = {float(text[1:]): at for text, at in ticks(chart, "bottom", "x").items()}
    up = ticks(chart, "left", "y")
    assert centres(chart) == [(across[costs[0]], up["0.25"]), (across[costs[1]], up["0.75"])]
    text = "".join(chart.itertext())
    assert ("log scale" in text, "drawn apart" in text) == (costs[0] < 0.01, False)


def test_points_move_apart_evenly_and_only_where_they_must():
    chart = drawn(point("a", 0.5, 1.0), point("b", 0.5, 2.0), point("c", 0.5, 1.0))
    across = ticks(chart, "bottom", "x")
    assert [x for x, _ in centres(chart)] == pytest.approx([across["$1"] - 6.5, across["$2"], across["$1"] + 6.5])
    assert "Near-equal costs are drawn apart" in "".join(chart.itertext())


def test_in_a_crowd_no_leader_crosses_a_label():
    costs = {"low": 0.57, "medium": 0.66, "high": 0.6, "max": 1.45, "unknown": 0.42}
    chart = drawn(*(Point(name, 1.0, cost, 0.14, 1.0) for name, cost in costs.items()))
    leaders = [path.get("d")[1:].replace(",", " ").split() for path in chart.iterfind(".//path[@class='leader']")]
    assert len(leaders) >= 2
    for x, top, _, bottom in (map(float, leader) for leader in leaders):
        labels = boxes_of(chart)[len(costs) :]
        assert not [box for box in labels if box[0] < x < box[2] and box[1] < bottom and top < box[3]]


def test_a_label_that_is_cut_says_so_and_keeps_its_whole_name_for_the_pointer():
    name = "a-model-with-a-very-long-name-indeed@medium"
    (mark,) = drawn(point(name, 0.5, 1.0)).iter("a")
    assert mark.find("title").text == name
    assert mark.find("text").text.endswith("…") and name.startswith(mark.find("text").text[:-1])


def test_a_point_leads_to_its_link_and_the_pick_is_marked():
    chart = drawn(Point("low", 0.5, 1.0, link='/#a&b="c"', style="pick"), Point("high", 0.6, 2.0))
    marks = [(mark.get("class"), mark.get("href")) for mark in chart.iter("a")]
    assert marks == [("point pick", '/#a&b="c"'), ("point", None)]


def test_a_reward_axis_is_never_so_narrow_that_noise_looks_like_a_gap():
    assert reward_range([Point("low", 0.99, 1.0, 0.98, 1.0)]) == (0.5, 1.0)


@pytest.mark.parametrize("rewards", [[(1, 1)], [(1, 0)] * 7, [(1, 1)] * 47])
def test_the_band_stays_in_its_frame_and_ends_on_the_side_of_the_verdict(rewards):
    (cell,) = Story().pairs(rewards).readout.cells
    looks = [Look(look.n, look.low, look.difference, look.high) for look in cell.looks]
    chart = fromstring(looks_chart(LooksChart(looks, 0.1, "")))
    depths = {
        path.get("class").strip(): [float(step.split(",")[1]) for step in path.get("d").split()]
        for path in chart.iter("path")
    }
    edges = ticks(chart, "left", "y").values()
    assert all(min(edges) <= depth <= max(edges) for depth in depths["band"] + depths["solid"])
    high, low = depths["last"]
    assert (high > depths["zero"][0]) == (cell.verdict == "worse")
    assert (low < depths["margin"][0]) == (cell.verdict == "no_worse")
