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


def test_the_page_leads_with_the_sentence_and_has_both_charts():
    comparison = compare(results(), output="report.html")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    assert page.body.find(["h1", "p"]).text == comparison.summary
    assert len(page.find_all("svg")) == 2
    assert not page.find_all(["script", "link", "img"])
    assert ["cheap", "-0.500", "[-0.588, -0.412]", "0/40/0", "worse"] in rows_of(page)
    assert ["2", "cheap", "40", "0.500", "$1.00", "0.5× [0.5, 0.5]", "$1.70"] in rows_of(page)
    assert "needs an experiment" in page.text


def test_the_suffix_chooses_markdown():
    compare(results(), output="report.MD")
    text = Path("report.MD").read_text()
    assert text.startswith("## cheap is worse than dear")
    page = BeautifulSoup(MarkdownIt("js-default").render(text), "html.parser")
    assert ["cheap", "-0.500", "[-0.588, -0.412]", "0/40/0", "worse"] in rows_of(page)
    assert "needs an experiment" in page.text


def test_users_text_stays_text_in_a_notebook_and_in_markdown():
    comparison = compare(results(HOSTILE))
    markdown = MarkdownIt("commonmark").enable("table").render(comparison.to_markdown())
    for html in (comparison._repr_html_(), markdown):
        page = BeautifulSoup(html, "html.parser")
        assert not page.find_all(["img", "em", "html"])
        assert [HOSTILE, "-0.500", "[-0.588, -0.412]", "0/40/0", "worse"] in rows_of(page)


@pytest.mark.parametrize(("frame", "charts"), [(results(cost=None), 1), (results(tasks=3), 1), (results().head(40), 0)])
def test_a_chart_with_nothing_to_show_is_left_out(frame, charts):
    assert compare(frame).to_html().count("<svg") == charts
