"""Each kind of page in a browser, on a phone and on a laptop, light and dark: no text is clipped, and no link dead."""

import re
from pathlib import Path
from urllib.parse import parse_qs, urljoin, urlsplit
from urllib.request import url2pathname

import pytest

import effortgate
from browser import chromium, faults_in, served_ui
from effortgate.reports.html import to_html
from effortgate.reports.replay import task_blocks
from effortgate.reports.result import result_page
from replay_histories import Story
from support import at, history, log, start, write_csv

pytestmark = pytest.mark.services

LONG = "us.anthropic.claude-sonnet-5-6-20261101-v1:0"
GOOD, POOR = [0.8, 0.9] * 15, [0.2, 0.3] * 15


@pytest.fixture(scope="module")
def page():
    with chromium() as page:
        yield page


def open_file(page, html):
    path = Path("page.html").resolve()
    path.write_text(html, encoding="utf-8")
    page.goto("about:blank")
    page.goto(path.as_uri())


def faults_in_every_view(page):
    """With all that is folded opened."""
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    faults = []
    for anchor in page.locator("article").evaluate_all("views => views.map(view => view.id)"):
        page.evaluate("anchor => location.hash = anchor", anchor)
        assert page.locator("article:visible").get_attribute("id") == anchor
        faults += [f"#{anchor}, {fault}" for fault in faults_in(page)]
    return faults


def links_of(page):
    return set(page.locator("a[href]").evaluate_all("links => links.map(link => link.getAttribute('href'))"))


def dead_links(page):
    """Those to a file that is missing, a page that is not served, or a list in MLflow that holds no run."""
    return sorted(link for link in links_of(page) if not link.startswith("#") and not has_content(page, link))


def has_content(page, link):
    if link.startswith("file:"):
        return page.url.startswith("file:") and Path(url2pathname(urlsplit(link).path)).is_file()
    if not page.url.startswith("http:"):
        return False
    if found := re.match(r"/#/experiments/(\d+)/runs\?(.*)", link):
        (condition,) = parse_qs(found[2]).get("searchFilter", [""])
        query = {"experiment_ids": [found[1]], "filter": condition, "max_results": 1}
        return bool(page.request.post(urljoin(page.url, "/api/2.0/mlflow/runs/search"), data=query).json().get("runs"))
    return page.request.get(urljoin(page.url, link)).ok


def test_the_demos_pages_as_files_and_as_served(page, home):
    effortgate.demo(home=home)
    names = [experiment.name for experiment in effortgate.experiment_list()]
    for name in (None, *names):
        open_file(page, effortgate.report(name).html)
        assert (faults_in_every_view(page), dead_links(page)) == ([], []), name

    effortgate.sync()
    with served_ui() as (_, links):
        page.goto(links["Open"])
        reports = [link for link in links_of(page) if link.startswith("/effortgate/")]
        assert len(reports) == len(names)
        for address in (links["Open"], *reports):
            page.goto(urljoin(links["Open"], address))
            assert (faults_in_every_view(page), dead_links(page)) == ([], []), address
            assert any(link.startswith("/#/") for link in links_of(page))


def test_a_home_without_rewards_links_only_to_what_has_content(page, mlflow):
    with served_ui() as (_, links):
        page.goto(links["Open"])
        assert (faults_in(page), links_of(page)) == ([], set())

        log("a", effort="high", cost=3)
        log("b", cost=1, category="docs")
        effortgate.sync()
        page.reload()
        assert (faults_in_every_view(page), dead_links(page)) == ([], [])
        to_mlflow = page.get_by_role("link", name="Open MLflow")
        to_mlflow.click()
        page.get_by_text("2 matching runs").wait_for()
        page.goto(links["Open"])
        page.set_viewport_size({"width": 390, "height": 900})
        assert not to_mlflow.is_visible()


def test_real_results(page, samples):
    effortgate.import_(samples / "effort_runs.csv")
    for html in (effortgate.report().html, effortgate.compare().to_html(), effortgate.compare(vary="model").to_html()):
        open_file(page, html)
        assert (faults_in_every_view(page), dead_links(page)) == ([], [])


def test_long_names_and_many_efforts(page):
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "32000")
    categories = ["refactoring_the_payment_service_and_its_tests", "日本語のカテゴリー" * 4, "customer-support-triage"]
    for index, category in enumerate(categories):
        rewards = dict.fromkeys(efforts, GOOD) | {"low": POOR}
        history(rewards, name=f"{index}.csv", category=category, model=LONG, cost_usd=0.00012345 * 1000**index)
    log("other", model="gpt-5.5", reward=1)
    start(LONG, models=LONG, categories=categories, treatments=["low", "medium"], since=at())
    for html in (effortgate.report().html, effortgate.report(LONG).html, effortgate.compare().to_html()):
        open_file(page, html)
        assert faults_in_every_view(page) == []


def test_a_long_replay_of_long_names(page):
    story = Story(70, vary="model", models=[], control=LONG, treatments=[f"{LONG}-mini", "gpt-5.5"], margin=0.01)
    for task in range(65):
        for index, arm in enumerate(story.replay.arms):
            story.attempt(task, arm, (1, 0, 0.5)[(task + index) % 3], model=arm, effort="high")
    subjects = {f"t{task}": "Fix the parser of nested/quoted_configuration_files " * task for task in range(5)}
    blocks = task_blocks(story.replay, story.readout, subjects=subjects)
    open_file(page, to_html(result_page(story.readout, story.replay, tasks=blocks)))
    assert faults_in_every_view(page) == []


def test_a_comparisons_verdict_and_next_step_are_on_a_phones_first_screen(page):
    rows = [
        {"task": task, "model": model, "effort": effort, "reward": reward, "cost_usd": cost}
        for model in ("gpt-5.5", "gpt-5.2")
        for effort, rewards, cost in (("high", POOR, 2), ("low", GOOD, 1))
        for task, reward in enumerate(rewards)
    ]
    open_file(page, effortgate.compare(write_csv("results.csv", rows)).to_html())
    page.set_viewport_size({"width": 390, "height": 844})
    verdicts = page.locator(".verdicts").first  # those that the pick rests on
    for part in (*verdicts.get_by_text("better").all(), page.locator(".next p").first):
        box = part.bounding_box()
        assert box["x"] + box["width"] <= 390 and box["y"] < 844
    assert verdicts.get_by_text("better").count() == 2


def test_in_a_notebook_the_page_styles_only_itself(page):
    history({"high": POOR, "medium": GOOD})
    start(since=at())
    outside = "<h2>A note</h2><table><tr><td class='card'>1</td></tr></table>"
    look = "[...document.querySelectorAll('body, body > h2, td.card')].map(one => getComputedStyle(one)).map(style => [style.font, style.color, style.background, style.padding])"  # noqa: E501
    open_file(page, f"<!DOCTYPE html><meta charset=utf-8>{outside}")
    before = page.evaluate(look)
    open_file(page, f"<!DOCTYPE html><meta charset=utf-8>{outside}{effortgate.gate('trial')._repr_html_()}")
    assert page.evaluate(look) == before
    page.evaluate("document.querySelectorAll('body > :not(.effortgate)').forEach(one => one.remove())")
    assert faults_in(page) == []


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("<style>.table table { min-width: 30rem }</style>", "390 px, light: clipped: 30"),
        ("<style>.curves .card { width: 15rem; overflow: hidden }</style>", "1280 px, light: clipped: 30"),
        ("<style>h1 { height: 1em; overflow: hidden }</style>", "390 px, light: clipped: efforts."),
        ("<style>td { word-break: break-all; max-width: 2em }</style>", "broken in the middle: medium"),
        ("<style>pre { width: 50rem !important }</style>", "390 px, dark: the page scrolls sideways"),
        ("<style>body { background: white !important }</style>", "dark: the page ignores the colour scheme"),
        ("<style>.point text { fill: black !important }</style>", "dark: too faint: medium"),
        ("<style>.point text { text-anchor: middle; font-size: 60px !important }</style>", "hides"),
        ("<a href='#gone'>link</a>", "dead link: #gone"),
    ],
)
def test_the_check_finds_each_kind_of_fault(page, damage, fault):
    history({"high": POOR, "medium": GOOD})
    html = effortgate.report().html
    open_file(page, html)
    assert faults_in(page) == []
    open_file(page, html.replace("</body>", f"{damage}</body>"))
    assert [found for found in faults_in(page) if fault in found]


def test_the_check_finds_each_kind_of_dead_link(page, mlflow):
    log("a", effort="high", cost=3)
    effortgate.sync()
    with served_ui() as (_, links):
        page.goto(links["Open"])
        to_runs = page.get_by_role("link", name="1 session").last.get_attribute("href")
        dead = [to_runs.replace("high", "low"), "/effortgate/reports/gone", Path("gone.diff").resolve().as_uri()]
        add = "links => links.forEach(href => Object.assign(document.body.appendChild(document.createElement('a')), {href}))"  # noqa: E501
        page.evaluate(add, dead)
        assert dead_links(page) == sorted(dead)
