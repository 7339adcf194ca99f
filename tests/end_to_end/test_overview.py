"""The overview in a browser: its figures, and its links to MLflow and back."""

import re

import pytest
from playwright.sync_api import expect

import effortgate
from browser import chromium, faults_in, served_ui
from services import mlflow_server
from support import SONNET, at, cli_json, history, log, start, write_csv

pytestmark = pytest.mark.services
expect.set_options(timeout=120_000)

HOSTILE = "<img src=x onerror=alert(1)> it's </style> & #all"


def headline(page):
    return page.locator("h1:visible")


def runs_listed(page, count):
    """Waits for MLflow's list to hold so many runs, with the columns of our view."""
    expect(page.get_by_text(re.compile(rf"^{count} matching runs?$"))).to_be_visible()
    expect(page.locator(".ag-row [col-id='metrics.`cost_usd`']").first).to_contain_text(re.compile(r"\d"))


def test_an_empty_home_and_then_costs_only_are_current_at_each_reload(mlflow):
    with served_ui() as (_, links), chromium() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(links["Open"])
        expect(headline(page)).to_have_text("There are no sessions yet.")
        assert faults_in(page) == []
        assert requests == [links["Open"]]

        log("a", effort="high", cost=30)
        log("b", effort="high", cost=1.88)
        log("c", effort="low", cost=10, category=HOSTILE)
        page.reload()
        expect(headline(page)).to_have_text(f"3 sessions cost $41.88, 76% of it on {SONNET} at high effort.")
        assert page.locator("pre:visible").first.inner_text() == effortgate.spend().worth_trying.command
        assert faults_in(page) == []

        assert page.get_by_role("link", name="1 session").count() == 0  # MLflow does not have them yet
        effortgate.sync()
        page.reload()
        page.locator("nav").get_by_role("link", name=HOSTILE).click()
        expect(headline(page)).to_contain_text(f"1 session of {HOSTILE} cost $10.00")
        assert page.locator("img, script").count() == 0
        page.get_by_role("link", name="1 session").first.click()
        runs_listed(page, 1)

        for path, headers, status in (("/reports/none", {}, 404), ("", {"Host": "example.invalid"}, 403)):
            assert page.request.get(links["Open"] + path, headers=headers).status == status


def test_the_demo_links_both_ways_and_survives_reload_and_back(home):
    effortgate.demo(home=home)
    effortgate.sync()
    (sonnet,) = [arm for arm in effortgate.arms(category="triage") if arm.arm == "claude-code:claude-sonnet-5-6"]
    medium = sonnet.default_effort
    assert medium.effort == "medium"
    with served_ui() as (_, links), chromium() as page:
        page.goto(links["Open"])
        expect(headline(page)).to_have_text("Which to use depends on the work.")
        expect(page.locator("tr:visible", has_text="For triage").first).to_contain_text("Use medium effort")
        expect(page.locator("header")).to_contain_text("Simulated data")
        assert page.locator(".gates .card:visible").count() == len(effortgate.experiment_list())
        assert faults_in(page) == []

        page.locator("nav").get_by_role("link", name="triage").press("Enter")
        assert page.url.endswith("#category=triage")
        page.reload()
        expect(headline(page)).to_contain_text("use medium effort for triage.")
        assert page.evaluate("scrollY") == 0
        row = page.locator(".curves .card:visible tr", has_text="medium").first
        assert row.locator("td").nth(1).inner_text() == f"{medium.mean_reward:.2f}"

        count = min(medium.n, 100)  # MLflow loads a hundred at a time
        row.get_by_role("link", name=str(medium.n)).click()
        runs_listed(page, count)
        page.reload()
        runs_listed(page, count)
        page.locator(".ag-row a").first.click()
        page.wait_for_url(re.compile(r"/runs/\w{32}"))
        page.go_back()
        runs_listed(page, count)
        assert page.locator("[data-component-id='mlflow.assistant.chat_panel.close']").count() == 0

        page.get_by_role("link", name="effortgate overview").click()
        page.get_by_role("link", name="triage-medium").first.click()
        expect(headline(page)).to_contain_text("medium is no worse than high for triage")
        page.get_by_role("link", name="Its run in MLflow").click()
        expect(page.locator(".ag-row a")).to_have_text(["triage-medium"])

        page.goto("about:blank")
        page.goto(links["Reward by arm"])
        bars = page.locator("[data-testid='experiment-view-compare-runs-card']").first
        expect(bars).to_contain_text("reward_mean")
        page.reload()
        expect(bars).to_contain_text("reward_mean")

        page.goto(links["Open"].replace("/effortgate", "/#/experiments"))
        page.get_by_role("link", name="effortgate/sessions").click()
        page.wait_for_url(re.compile(r"/experiments/\d+/runs"))


def test_effort_runs(samples, mlflow):
    effortgate.import_(samples / "effort_runs.csv")
    effortgate.sync()
    with served_ui() as (_, links), chromium() as page:
        page.goto(links["Open"])
        expect(headline(page)).to_have_text("Keep high effort for each of these 2 kinds of work.")
        for model in ("gemini-3-flash-preview", "gemini-3-pro-preview"):
            expect(page.locator("tr:visible", has_text=f"with {model}")).to_contain_text("Keep high effort")
        assert page.locator("svg.chart:visible").count() == 10
        anchors = page.locator("nav a").evaluate_all("links => links.map(link => link.hash)")
        for anchor in anchors:
            page.goto(links["Open"] + anchor)
            assert faults_in(page) == []

        page.locator("nav").get_by_role("link", name="gpt-5.2").click()
        assert page.locator(".curves .card:visible tr").nth(1).inner_text().split() == [
            "low",
            "0.47",
            "0.30–0.65",
            "$0.13",
            "30",
        ]
        page.locator("svg.chart:visible circle").first.click()
        runs_listed(page, 30)
        page.go_back()
        expect(headline(page)).to_contain_text("No verdict yet for gpt-5.2")


def test_200_categories_in_a_file_by_keyboard_and_in_the_dark(tmp_path):
    rows = [
        {"session_id": f"s{index}", "harness": "codex", "model": "gpt-5.5", "category": f"kind-{index % 200:03}"}
        | {"effort": ("low", "high")[index // 200 % 2], "reward": index % 7 / 6, "cost_usd": 1 + index % 3}
        for index in range(800)
    ]
    effortgate.import_(write_csv("many.csv", rows))
    (tmp_path / "overview.html").write_text(effortgate.report().html, encoding="utf-8")
    with chromium() as page:
        page.goto((tmp_path / "overview.html").as_uri())
        assert faults_in(page) == []
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 26)"
        page.keyboard.press("Tab")
        category = page.locator(":focus").inner_text()
        page.keyboard.press("Enter")
        expect(headline(page)).to_contain_text(f"No verdict yet for {category}")
        page.locator("nav").get_by_role("link", name="kind-199").click()
        expect(headline(page)).to_contain_text("No verdict yet for kind-199")


def test_a_shared_server_keeps_the_overview_as_an_artifact(tmp_path, monkeypatch):
    (tmp_path / "server").mkdir()
    with mlflow_server(f"sqlite:///{tmp_path}/shared.db", tmp_path / "server") as uri, chromium() as page:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        history({"high": [0.2, 0.3] * 4, "medium": [0.8, 0.9] * 4})
        log("misfiled", category="typo", reward=1, cost=1)
        effortgate.sync()
        log("misfiled", category="docs")
        start(since=at(), per_cell=8)
        effortgate.sync()
        links = cli_json("ui", "--no-browser")
        assert (links["serving"], links["url"]) == (False, links["links"]["Overview"])
        arms = page.request.get(f"{uri}/api/2.0/mlflow/experiments/get-by-name?experiment_name=effortgate/arms").text()
        assert ("Category: docs" in arms, "Category: typo" in arms) == (True, False)

        page.goto(links["url"])
        overview = page.frame_locator("iframe").first
        expect(headline(overview)).to_have_text("Use medium effort for triage.")
        overview.get_by_text("Only docs").click()
        expect(overview.locator("details[open] h1")).to_contain_text("No verdict yet for docs")

        page.goto(links["url"].partition("/artifacts")[0])
        page.get_by_role("link", name="Sessions", exact=True).last.evaluate("link => location = link.href")
        runs_listed(page, 17)
        (back,) = set(re.findall(r"\[Open the effortgate overview\]\((.*?)\)", arms))
        assert f"{uri}/{back}" == links["url"]
