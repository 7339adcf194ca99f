from pathlib import Path

import pandas
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

import effortgate

HOSTILE = "<img src=x onerror=alert(1)>|*a*`b`$x$"


def results(treatment="cheap", cost=1.0, tasks=40):
    arms = [("dear", 1.0, 2.0), (treatment, 0.5, cost)]
    return pandas.DataFrame(
        {"task": task, "setup": name, "reward": reward, "cost_usd": cost, "category": treatment}
        for name, reward, cost in arms
        for task in range(tasks)
    )


def compare(frame, **arguments):
    return effortgate.compare(frame, vary="setup", control="dear", **arguments)


def rows_of(page):
    return [[cell.text for cell in row.find_all("td")] for row in page.find_all("tr")]


def words(page):
    return " ".join(page.text.split())


def assert_it_has_the_figures(page, arm):
    assert [f"{arm} ★", "40", "0.500", "$1.00"] in rows_of(page)
    for figure in (
        "worse, at 0.5× the cost",
        "reward -0.500 (-0.588 to -0.412)",
        "0 won, 40 lost, 0 tied",
        "$1.00 against $2.00 a session: 0.5×, from 0.5× to 0.5×",
        f"{arm} pays unless one failure costs you more than $1.70",
    ):
        assert figure in words(page)


def test_the_page_leads_with_the_sentence_and_has_both_pictures():
    comparison = compare(results(), output="report.html")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    assert page.h1.text == comparison.summary
    assert len(page.select("svg, div.interval")) == 2
    assert not page.select("script, img, link:not([href='data:,'])")
    assert_it_has_the_figures(page, "cheap")
    assert "needs an experiment" in page.text


def test_the_suffix_chooses_markdown():
    compare(results(), output="report.MD")
    text = Path("report.MD").read_text()
    assert text.startswith("## cheap is worse than dear")
    page = BeautifulSoup(MarkdownIt("js-default").render(text), "html.parser")
    assert_it_has_the_figures(page, "cheap")
    assert "needs an experiment" in page.text


def test_users_text_stays_text_in_a_notebook_and_in_markdown():
    comparison = compare(results(HOSTILE))
    markdown = MarkdownIt("commonmark").enable("table").render(comparison.to_markdown())
    for html in (comparison._repr_html_(), markdown):
        page = BeautifulSoup(html, "html.parser")
        assert not page.find_all(["img", "em", "html"])
        assert_it_has_the_figures(page, HOSTILE)


@pytest.mark.parametrize(("frame", "charts"), [(results(cost=None), 1), (results(tasks=3), 1), (results().head(40), 0)])
def test_a_chart_with_nothing_to_show_is_left_out(frame, charts):
    assert len(BeautifulSoup(compare(frame).to_html(), "html.parser").select("svg, div.interval")) == charts


def by_category(rewards, cost=1.0):
    """Each category's sessions of high and low effort, on no tasks. `rewards` are low's, where high earns 0.9."""
    return pandas.DataFrame(
        {"category": category, "effort": effort, "reward": reward + turn % 2 / 100, "cost_usd": price}
        for category, of_low in rewards.items()
        for effort, reward, price in (("high", 0.9, 2.0), ("low", of_low, cost))
        for turn in range(400)
    )


def test_several_kinds_of_work_get_a_short_headline_and_a_table():
    comparison = effortgate.compare(by_category({"code": 0.5, "docs": 0.9, "review": 0.85, "triage": 0.9}))
    page = BeautifulSoup(comparison.to_html(), "html.parser")
    assert page.h1.text == "Which to use depends on the work."
    assert [(row[0], row[2]) for row in rows_of(page.table)[1:]] == [
        ("code", "worse"),
        ("docs", "no worse"),
        ("review", "worse by less than the margin"),
        ("triage", "no worse"),
    ]
    assert "1 worse by less than the margin" in comparison.summary


def test_the_saving_is_given_in_dollars_before_the_evidence():
    comparison = effortgate.compare(by_category({"code": 0.9}, cost=1.25))
    for text in (comparison.to_html(), comparison.to_markdown().replace("\\", "")):
        assert "saves $0.75 a session, or $750 in a thousand" in text.split("The evidence")[0]


def test_a_mean_cost_that_leaves_out_sessions_is_marked():
    frame = by_category({"code": 0.9})
    frame.loc[frame.index[-5:], "cost_usd"] = None
    text = words(BeautifulSoup(effortgate.compare(frame).to_html(), "html.parser"))
    assert "$1.00* against $2.00 a session" in text
    assert "A cost marked * leaves out sessions whose cost is unknown" in text
