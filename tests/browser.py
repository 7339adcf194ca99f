"""`effortgate ui` as a process, and Debian's Chromium to look at it."""

import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from playwright.sync_api import sync_playwright

from support import EFFORTGATE, free_port

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PAGE_FAULTS = Path(__file__).with_name("page_faults.js").read_text(encoding="utf-8")


@contextmanager
def served_ui(*arguments):
    """Yields the process and the links that it printed, the one to open first. Ends it with Ctrl-C."""
    command = [EFFORTGATE, "ui", *map(str, arguments), "--no-browser", "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            links = {}
            while found := re.match(r"\s*(.*?):? (http\S+)", process.stdout.readline()):
                links[found[1]] = found[2]
            assert links, "it printed no link"
            yield process, links
        finally:
            process.send_signal(signal.SIGINT)


@contextmanager
def chromium(width=1600, height=1000):
    """A page in a new profile, which can reach only loopback."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not installed; .ci/run installs it"
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, rules])
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(90_000)
        yield page
        browser.close()


def faults_in(page):
    """What is clipped, broken, hidden, too faint or a dead anchor, on a phone and on a laptop, light and dark."""
    faults = []
    for width, scheme in product((390, 1280), ("dark", "light")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        faults += [f"{width} px, {scheme}: {fault}" for fault in page.evaluate(PAGE_FAULTS)]
    return faults
