"""The overview of a simulated history in 200 categories, beside `arms` on the same home."""

import argparse
import tempfile
from pathlib import Path

from common import finish, table, target
from simulated import write_table
from timing import EFFORTGATE, Bench

CATEGORIES = [f"category-{number:03}" for number in range(200)]
ROUNDS = 3
MAX_SLOWDOWN = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=200_000)
    sessions = parser.parse_args().sessions
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve())
        history = write_table(bench.folder / "history.csv", sessions, CATEGORIES)
        bench.once(EFFORTGATE, "import", history, "--no-sync")
        page = bench.folder / "overview.html"
        overview, arms = bench.pair(
            lambda: bench.once(EFFORTGATE, "report", "-o", page), lambda: bench.once(EFFORTGATE, "arms"), ROUNDS
        )
        html = page.read_text(encoding="utf-8")

    rows = [["effortgate report", f"{overview:.2f} s"], ["effortgate arms", f"{arms:.2f} s"]]
    table(f"{sessions:,} sessions in {len(CATEGORIES)} categories", ["Command", "Time"], rows)
    target(html.count('id="category=') == len(CATEGORIES), f"each category has its view, in {len(html) / 1e6:.1f} MB")
    target(overview <= MAX_SLOWDOWN * arms, f"at most {MAX_SLOWDOWN}× as long as arms: {overview / arms:.2f}×")
    finish()


if __name__ == "__main__":
    main()
