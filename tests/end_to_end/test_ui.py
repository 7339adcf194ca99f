"""`ui` as a process, and what a browser finds on the page that it prints."""

import signal
import socket

import psutil
import pytest
from playwright.sync_api import expect

import effortgate
from browser import chromium, served_ui
from effortgate.tracking.mirror.views import OVERVIEW_PATH, REPORTS_PATH, Pages
from support import cli, history, log, start

services = pytest.mark.services
PATIENCE_MS = 90_000


def test_a_busy_port_gets_a_clear_message():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = cli("ui", "--no-browser", "--port", port, status=1).stderr
    assert f"port {port} is busy" in error
    assert "--port" in error


@services
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_listens_on_loopback_and_leaves_no_process(mlflow, number):
    with served_ui() as (process, _):
        family = psutil.Process(process.pid).children(recursive=True)
        listening = {c.laddr.ip for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN}
        process.send_signal(number)
        assert process.wait(60) == 0
    assert listening == {"127.0.0.1"}
    assert not [member for member in family if member.is_running() and member.status() != psutil.STATUS_ZOMBIE]


@services
def test_the_page_shows_all_history_though_the_newest_sessions_rank_the_arms_in_reverse(mlflow):
    history({"high": [0.8, 0.6] * 475, "medium": [0.4, 0.2] * 475})
    history({"high": [0.1] * 50, "medium": [0.9] * 50}, start=5000, name="newest.csv")
    start("<b>trial</b>", since="2026-01-01")
    effortgate.sync()

    with served_ui() as (_, links), chromium() as page:
        page.goto(links["Reward by arm"])
        chart = page.locator("[data-testid='experiment-view-compare-runs-card']").first
        chart.locator(".bartext").nth(2).wait_for()
        assert chart.inner_text().startswith("reward_mean")
        bars = sorted((bar.bounding_box()["y"], bar.text_content()) for bar in chart.locator(".bartext").all())
        names = sorted((link.bounding_box()["y"], link.inner_text()) for link in page.locator(".ag-row a").all())
        assert [(name.split()[0], bar) for (_, name), (_, bar) in zip(names, bars, strict=True)] == [
            ("high", "0.67"),
            ("pooled", "0.50"),
            ("medium", "0.33"),
        ]

        page.goto("about:blank")
        page.goto(links["Arms with intervals"])
        counts = page.locator(".ag-row [col-id='metrics.`n`']")
        counts.nth(2).wait_for()
        assert sorted(counts.all_inner_texts()) == ["1000", "1000", "2000"]

    with served_ui("<b>trial</b>") as (_, links), chromium() as page:
        page.goto(links["Open"])
        assert page.locator("h1").inner_text().startswith("This verdict is stale: the mean reward of high for triage")
        assert "worse (stale), at 0.5× the cost" in page.locator("body").inner_text()
        assert "Experiment <b>trial</b>" in page.locator("body").inner_text()
        assert page.locator("svg").count() == 1


@services
def test_after_back_the_charts_do_not_name_the_category_that_was_left(mlflow):
    for category in ("code", "docs"):
        log(category, category=category, reward=1)
    effortgate.sync()
    with served_ui() as (_, links), chromium() as page:
        page.goto(links["Reward by arm"])
        names = page.locator(".ag-row a")
        expect(names.first).to_contain_text("all categories", timeout=PATIENCE_MS)
        page.get_by_role("button", name="Reward by arm").click()
        page.get_by_role("menu").get_by_text("Category: docs").click()
        expect(names.first).to_contain_text("docs", timeout=PATIENCE_MS)
        page.go_back()
        expect(names.first).to_contain_text("all categories", timeout=PATIENCE_MS)
        assert "docs" not in page.get_by_text("in the order of the list").inner_text()


@services
def test_a_home_without_rewards_links_only_to_what_has_runs_and_finds_a_report_by_name(mlflow):
    log("s", cost=1)
    trials = [start(name, categories=f"c{index}") for index, name in enumerate(["a/b c?#é", ".."])]
    effortgate.sync()
    with served_ui() as (_, links), chromium() as page:
        assert list(links) == ["Open", "Gates", "Sessions"]
        page.goto(links["Open"])
        page.get_by_role("link", name="Open MLflow").click()
        expect(page.locator(".ag-row a")).to_have_text(["triage · s"], timeout=PATIENCE_MS)

        base = links["Open"].removesuffix(OVERVIEW_PATH)
        for trial in trials:
            for named in (trial.name, trial.id):
                assert page.goto(base + Pages(None, None, None).report(named)).ok
                assert trial.name in page.title()
        missing = page.goto(f"{base}{REPORTS_PATH}/typo")
        assert (missing.status, trials[0].name in missing.text()) == (404, True)


@services
@pytest.mark.parametrize("name", ["trial", None])
def test_a_report_fits_a_phone_and_fetches_nothing(name):
    model = "a-model-with-a-very-long-name-" * 3
    history({"high": [0.8, 0.6] * 12, "medium": [0.4, 0.2] * 12}, model=model)
    start(models=model, since="2026-01-01")
    with chromium(width=360) as page:
        requests = []
        page.on("request", requests.append)
        page.set_content(effortgate.report(name).html)
        assert page.locator("svg").count()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not requests
