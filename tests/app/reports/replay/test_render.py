import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from effortgate.reports.replay.grid import grid_of
from effortgate.reports.replay.narrowing import BOTTOM, LEFT, RIGHT, TOP, lay_out
from effortgate.reports.replay.render import to_html, to_markdown
from replay_histories import Story

HOSTILE = "<script>x</script> *b* | [a](http://e.example) \" onload='y' `z`"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self._texts = [], [], []
        self.feed(re.sub("(?s)<style>.*?</style>", "", html))
        self.text = " ".join("".join(self._texts).split())
        self.links = [value for name, value in self.attributes if name == "href"]

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self._texts.append(data)


def both_forms(story, diffs=None):
    arguments = (story.replay, story.readout, False, diffs)
    return Parsed(to_html(*arguments)), Parsed(MarkdownIt("commonmark").enable("table").render(to_markdown(*arguments)))


def test_the_verdict_comes_first():
    story = Story().pairs([(1, 0)] * 7)
    summary = "low is worse than high on tasks like the 7 replayed, at 0.5× the cost."
    assert f"<h1>{summary}</h1>" in to_html(story.replay, story.readout, False)
    assert to_markdown(story.replay, story.readout, False).startswith(f"# {summary}")


def test_an_inconclusive_replay_still_gives_the_cost_the_most_lost_and_the_break_even():
    story = Story(46).pairs([(1, 1)] * 46)
    assert story.readout.state == "inconclusive"
    for page in both_forms(story):
        assert re.search(r"Cost ratio\W*0\.5×", page.text)
        assert re.search(r"The most that may be lost\W*0\.101", page.text)
        assert "low pays unless one failure costs you more than $9.95" in page.text  # $1 ÷ 0.1005


def test_a_cost_that_is_not_known_is_not_made_up():
    story = Story(1)
    story.attempt(0, "high", 1)
    story.attempt(0, "low", 1, cost_usd=None)
    for page in both_forms(story):
        assert re.search(r"Cost ratio\W*unknown", page.text)
        assert re.search(r"Break-even\W*unknown", page.text)


def test_a_square_tells_a_failure_from_an_attempt_that_is_lost_or_not_back():
    story = Story(repeats=2)
    for task, rewards in enumerate([(1, 1), (1, 0), (0, 0), (1,), (0.999, 1), (1,)]):
        for repeat, reward in enumerate(rewards):
            story.attempt(task, "high", reward, repeat)
    story.attempt(5, "low", 1, repeat=1, status="timeout")
    story.give_up(5, "low")
    grid = grid_of(story.replay, story.readout)
    assert [task.squares[0].result for task in grid[:3]] == ["1", "0.50", "0"]
    assert "".join(task.squares[0].symbol for task in grid) == "✓5×·9·"
    assert grid[4].squares[0].result == "0.99"
    assert (grid[5].squares[1].symbol, grid[5].squares[1].flags) == ("?", ["hit the time limit"])
    assert not any(task.arms_differ for task in grid)


def test_what_came_back_after_the_verdict_is_marked():
    story = Story().pairs([(1, 0)] * 7 + [(0, 1)])
    assert [task.squares[1].is_uncounted for task in grid_of(story.replay, story.readout)] == [False] * 7 + [True]
    for page in both_forms(story):
        assert page.text.count("not counted") == 2


def test_a_dropped_task_has_no_column_and_no_number():
    story = Story(3)
    story.give_up(0, "high")
    story.pairs([(1, 1)] * 2, first=1)
    assert [(task.number, task.name) for task in grid_of(story.replay, story.readout)] == [(1, "t1"), (2, "t2")]
    for page in both_forms(story):
        assert "No agent could be started on: t0" in page.text


def test_a_replay_without_a_result_has_a_report():
    story = Story()
    for page in both_forms(story):
        assert "No task counts yet." in page.text
    story.attempt(0, "high", 1)
    story.give_up(0, "low")
    for page in both_forms(story):
        assert "every task lost an attempt" in page.text


def test_only_a_local_report_names_the_folder_and_none_holds_a_diff(tmp_path):
    story = Story().pairs([(1, 1), (1, 0)])
    names = [f"{attempt.attempt}.diff" for attempt in story.readout.tasks[1].attempts]
    for name in names:
        (tmp_path / name).write_text("+secret")
    html, markdown = both_forms(story, tmp_path)
    assert [link for link in html.links if link.startswith("file:")] == [(tmp_path / name).as_uri() for name in names]
    for page in (html, markdown):
        assert f"cd {tmp_path} diff --side-by-side {names[0]} {names[1]}" in page.text
        assert "secret" not in page.text
    for page in both_forms(story):
        assert "cd mlruns/replays/r " in page.text
        assert not [link for link in page.links if link.startswith("file:")]


def test_names_stay_text():
    story = Story(name=HOSTILE, vary="tag", tag="prompt", treatments=[HOSTILE])
    story.replay = story.replay.model_copy(update={"tasks": [f"t{HOSTILE}"]})
    story.attempt(HOSTILE, "high", 1)
    story.attempt(HOSTILE, HOSTILE, 0)
    for page in both_forms(story):
        assert f"t{HOSTILE}" in page.text
        assert not {"script", "em"} & set(page.tags)
        assert "onload" not in dict(page.attributes)
        assert all(link.startswith(("#", "data:,")) for link in page.links)


def test_many_tasks_are_all_in_the_grid_and_markdown_fits_a_pull_request():
    story = Story(300, margin=0.01).pairs([(1, 1), (1, 0), (0, 1)] * 100)
    html, _ = both_forms(story)
    assert sum(link.startswith("#task-") for link in html.links) == 600
    markdown = to_markdown(story.replay, story.readout, False)
    assert sum(line.count("×") for line in markdown.splitlines() if line.startswith("    ")) == 200
    assert len(markdown) < 10_000


@pytest.mark.parametrize("rewards", [[(1, 1)], [(1, 0)] * 7, [(1, 1)] * 47])
def test_the_chart_stays_in_its_frame_and_ends_on_the_side_of_the_verdict(rewards):
    (cell,) = Story().pairs(rewards).readout.cells
    chart = lay_out(cell.looks, 0.1)
    assert all(LEFT <= x <= RIGHT and TOP <= y <= BOTTOM for x, y in chart.band + chart.estimates)
    assert (chart.last_high.y > chart.zero) == (cell.verdict == "worse")
    assert (chart.last_low.y < chart.margin) == (cell.verdict == "no_worse")
