"""Draws docs/images from the demo's simulated history. Run it with `make screenshots`; it needs Chromium."""

import os
import sys
import tempfile
from pathlib import Path

import effortgate

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent / "tests"))

from browser import chromium, served_ui  # noqa: E402


def main() -> None:
    images = DOCS / "images"
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= dict.fromkeys(("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "EFFORTGATE_HOME"), folder)
        effortgate.demo(home=folder)
        with served_ui() as (_, links), chromium(1400, 900) as page:
            page.goto(links["Open"])
            charts = page.locator("#all .curves").bounding_box()
            top = {"x": 0, "y": 0, "width": 1400, "height": charts["y"] + charts["height"] + 24}
            page.screenshot(path=images / "overview.png", full_page=True, clip=top)
            page.locator("#all .gates").screenshot(path=images / "gates.png")

            for name, title in {"arms-table": "Arms with intervals", "sessions": "Sessions"}.items():
                page.goto("about:blank")
                page.goto(links[title])
                page.wait_for_selector(".ag-row a")
                page.wait_for_timeout(3000)
                page.screenshot(path=images / f"{name}.png")

            page.set_viewport_size({"width": 860, "height": 900})
            page.goto("about:blank")
            page.set_content(effortgate.report("triage-medium").html)
            page.screenshot(path=images / "report.png")

            page.set_viewport_size({"width": 1000, "height": 900})
            page.set_content(effortgate.report("tune-shop").html)
            page.locator(".of-all").screenshot(path=images / "search.png")


if __name__ == "__main__":
    main()
