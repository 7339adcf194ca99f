import re
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from effortgate.reports.blocks import Card, Grid
from effortgate.reports.html import to_html
from effortgate.reports.markdown import to_markdown
from effortgate.reports.replay import task_blocks
from effortgate.reports.result import result_page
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


def page_of(story, diffs=None, subjects=None):
    return result_page(story.readout, story.replay, tasks=task_blocks(story.replay, story.readout, diffs, subjects))


def both_forms(story, diffs=None, subjects=None):
    page = page_of(story, diffs, subjects)
    return Parsed(to_html(page)), Parsed(MarkdownIt("commonmark").enable("table").render(to_markdown(page)))


def grid_of(story):
    section, _ = task_blocks(story.replay, story.readout)
    (grid,) = next(block.blocks for block in section.blocks if isinstance(block, Card))
    assert isinstance(grid, Grid)
    return grid.numbers, *(squares for _, squares in grid.rows)


def test_the_verdict_comes_first():
    story = Story().pairs([(1, 0)] * 7)
    summary = "low is worse than high on tasks like the 7 replayed, at 0.5× the cost."
    assert f"<h1>{summary}</h1>" in to_html(page_of(story))
    assert to_markdown(page_of(story)).startswith(f"## {summary}")


def test_an_inconclusive_replay_still_gives_the_cost_the_most_lost_and_the_break_even():
    story = Story(40).pairs([(1, 1)] * 40)
    assert story.readout.state == "inconclusive"
    for page in both_forms(story):
        assert re.search(r"Cost\W*1\.00 against \$2\.00 an attempt: 0\.5×", page.text)
        assert re.search(r"Worst case\W*0\.101 of reward lost", page.text)
        assert "low pays unless one failure costs you more than $9.91" in page.text  # $1 ÷ 0.1009


def test_a_cost_that_is_not_known_is_not_made_up():
    story = Story(1)
    story.attempt(0, "high", 1)
    story.attempt(0, "low", 1, cost_usd=None)
    for page in both_forms(story):
        assert re.search(r"Cost\W*unknown for at least one arm, and so is the break-even", page.text)


def test_a_square_tells_a_failure_from_an_attempt_that_is_lost_or_not_back():
    story = Story(repeats=2)
    for task, rewards in enumerate([(1, 1), (1, 0), (0, 0), (1,), (0.999, 1)]):
        for repeat, reward in enumerate(rewards):
            story.attempt(task, "high", reward, repeat)
    story.attempt(5, "low", 1, repeat=1, status="timeout")
    story.give_up(5, "low")
    _, high, low = grid_of(story)
    assert [square.title for square in high[:3]] == [
        "t0: 1, not counted",
        "t1: 0.50, not counted",
        "t2: 0, not counted",
    ]
    assert "".join(square.symbol for square in high) == "✓5×✓9·"
    assert high[4].title.startswith("t4: 0.99")
    assert low[5].symbol == "?"
    assert low[5].title.startswith("t5: lost for good, hit the time limit")
    assert "The arms differ" not in both_forms(story)[0].text


def test_what_came_back_after_the_verdict_is_marked():
    story = Story().pairs([(1, 0)] * 7 + [(0, 1)])
    assert ["uncounted" in square.styles for square in grid_of(story)[2]] == [False] * 7 + [True]
    for page in both_forms(story):
        assert page.text.count("not counted") == 2


def test_a_dropped_task_has_no_column_and_no_number():
    story = Story(3)
    story.give_up(0, "high")
    story.pairs([(1, 1)] * 2, first=1)
    numbers, high, _ = grid_of(story)
    assert (numbers, [square.title for square in high]) == ([1, 2], ["t1: 1", "t2: 1"])
    for page in both_forms(story):
        assert "No agent could be started on: t0" in page.text


def test_a_replay_without_a_result_has_a_report():
    story = Story()
    for page in both_forms(story):
        assert story.readout.summary in page.text
        assert "Tasks by arms" not in page.text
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
    for page in both_forms(story, subjects={f"t{HOSTILE}": f"s{HOSTILE}"}):
        assert f"s{HOSTILE} t{HOSTILE}" in page.text
        assert not {"script", "em"} & set(page.tags)
        assert "onload" not in dict(page.attributes)
        assert all(link.startswith(("#", "data:,")) for link in page.links)


def test_many_tasks_are_all_in_the_grid_and_markdown_fits_a_pull_request():
    story = Story(300, margin=0.01).pairs([(1, 1), (1, 0), (0, 1)] * 100)
    html, _ = both_forms(story)
    assert sum(link.startswith("#task-") for link in html.links) == 600
    markdown = to_markdown(page_of(story))
    assert markdown.split("```")[1].count("×") == 200
    assert len(markdown) < 10_000
