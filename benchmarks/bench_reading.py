"""Reading transcripts beside ccusage, and a table beside the first release. It needs npm and 2 GB of disk."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path
from statistics import median

from common import table
from simulated import write_table, write_transcript
from simulated_clients import write_sessions
from timing import EFFORTGATE, Bench, Measured

CCUSAGE = "ccusage@20.0.24"
FIRST_RELEASE = "8d10ad4"
REAL_BYTES = 500 * 10**6
TABLE_ROWS = 200_000
ROUNDS = 5
SESSIONS_PER_CLIENT = 1000
FIRST_CLIENTS, LATER_CLIENTS = ("claude-code", "codex", "gptme"), ("pi", "opencode", "copilot")
ZONES = ("UTC", "Australia/Melbourne", "America/Los_Angeles")
_IDS = re.compile(rb'"(sessionId|requestId|id)":"(?=[0-9a-f]{8}-|msg_|req_)')
_TOKEN_NAMES = {"input": "input", "output": "output", "cache_read": "cacheRead", "cache_write": "cacheCreation"}


class Transcripts:
    """Those in the benchmark's own folder for Claude Code, and the two programs that read them."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.projects = Path(bench.environment["CLAUDE_CONFIG_DIR"], "projects")
        self.peer = bench.folder / "peer/node_modules/.bin/ccusage"
        self.home = bench.folder / "transcripts"
        subprocess.run(["npm", "install", "--silent", "--prefix", bench.folder / "peer", CCUSAGE], check=True)

    def ours(self, *words: str) -> Measured:
        return self.bench.once(EFFORTGATE, *words, "--no-sync", "--home", self.home)

    def import_afresh(self) -> Measured:
        shutil.rmtree(self.home, ignore_errors=True)
        return self.ours("import")

    def ccusage(self) -> Measured:
        return self.bench.once(self.peer, "claude", "session", "--offline", "--json")

    def check_tokens(self, what: str) -> None:
        """Its `session` leaves out subagents' replies that only a progress row shows, and its `daily` counts them."""
        for zone in ZONES:
            self.bench.checks.append(
                (self._has_equal_days(zone), f"daily tokens in {zone} equal to ccusage's, on {what}")
            )

    def _has_equal_days(self, zone: str) -> bool:
        daily = self.bench.once(self.peer, "claude", "daily", "--offline", "--json", "--timezone", zone)
        days = json.loads(daily.output.read_text())["daily"]
        theirs = {day["date"]: [day[f"{name}Tokens"] for name in _TOKEN_NAMES.values()] for day in days}
        spent = self.bench.once("env", f"TZ={zone}", EFFORTGATE, "spend", "--by", "day", "--json", "--home", self.home)
        groups = json.loads(spent.output.read_text())["groups"]
        return theirs == {group["day"]: [group[f"{name}_tokens"] for name in _TOKEN_NAMES] for group in groups}


def simulated_transcripts(bench: Bench, files: Transcripts) -> None:
    for number in range(2000):
        write_transcript(files.projects / f"project-{number % 20}", number, 300_000)
    first = bench.pair(files.import_afresh, files.ccusage, ROUNDS)
    bench.report("`import --no-sync`, 2,000 transcripts of 300 KB", "ccusage", *first, 1)
    again = bench.pair(lambda: files.ours("import"), files.import_afresh, ROUNDS)
    bench.report("the same import again", "the first", *again, 4)
    bench.report("`spend`, on those", "ccusage", *bench.pair(lambda: files.ours("spend"), files.ccusage, ROUNDS), 3)
    files.check_tokens("the simulated transcripts")
    shutil.rmtree(files.projects)


def real_transcripts(bench: Bench, files: Transcripts, folder: Path) -> None:
    """The files of a folder, copied under new ids as often as it takes."""
    originals = sorted(folder.rglob("*.jsonl"))
    if not originals:
        raise SystemExit(f"{folder} holds no transcript")
    (files.projects / "copies").mkdir(parents=True)
    written = 0
    for number, path in enumerate(cycle(originals)):
        renamed = _IDS.sub(rb'"\1":"%d-' % (number // len(originals)), path.read_bytes())
        written += (files.projects / "copies" / f"{number}.jsonl").write_bytes(renamed)
        if written >= REAL_BYTES:
            break
    times = bench.pair(files.import_afresh, files.ccusage, ROUNDS)
    bench.report("`import --no-sync`, 500 MB of real interactive transcripts", "ccusage", *times, 1)
    files.check_tokens("the real transcripts")
    shutil.rmtree(files.projects)


def every_client(bench: Bench, count: int) -> None:
    """The same sessions in each client's format. Processor time includes that of the reading processes."""
    logs, home = bench.folder / "clients", bench.folder / "home-of-clients"
    seconds: dict[str, list[float]] = {name: [] for name in FIRST_CLIENTS + LATER_CLIENTS}
    megabytes, output_tokens = {}, set()
    for name in seconds:
        write_sessions(name, logs / name, count)
        megabytes[name] = sum(path.stat().st_size for path in (logs / name).rglob("*.*")) / 1e6
    for _ in range(ROUNDS):
        for name, times in seconds.items():
            shutil.rmtree(home, ignore_errors=True)
            before = sum(os.times()[2:4])
            bench.once(EFFORTGATE, "import", logs / name, "--no-sync", "--home", home)
            times.append(sum(os.times()[2:4]) - before)
            spent = json.loads(bench.once(EFFORTGATE, "spend", "--json", "--home", home).output.read_text())
            output_tokens.add((spent["sessions"], *(group["output_tokens"] for group in spent["groups"])))
    rates = {name: megabytes[name] / median(times) for name, times in seconds.items()}
    rows = [[name, f"{megabytes[name]:.0f}", f"{median(seconds[name]):.2f} s", f"{rates[name]:.0f}"] for name in rates]
    table(f"`import --no-sync`, {count:,} sessions", ["Client", "MB", "Processor time", "MB a second"], rows)
    bench.checks.append((len(output_tokens) == 1, "the same sessions and output tokens from every client"))
    slowest = min(FIRST_CLIENTS, key=rates.__getitem__)
    for name in LATER_CLIENTS:
        ratio = rates[name] / rates[slowest]
        bench.checks.append((ratio >= 1, f"{name}'s bytes are read as fast as {slowest}'s: {ratio:.2f}×"))
    shutil.rmtree(logs)


def one_huge_transcript(bench: Bench) -> None:
    huge = write_transcript(bench.folder / "huge", 1, 500 * 10**6)
    used = bench.once(EFFORTGATE, "import", "--no-sync", huge, "--home", huge.parent).megabytes
    bench.checks.append((used < 250, f"one transcript of 500 MB in under 250 MB: {used:.0f} MB"))
    shutil.rmtree(huge.parent)


def large_table(bench: Bench) -> None:
    """One run each, as the first release takes over a minute."""
    source = bench.folder / "release"
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[1], source], check=True)
    subprocess.run(["git", "-C", source, "checkout", "--quiet", FIRST_RELEASE], check=True)
    install = ["pip", "install", "--quiet", "--no-deps", "--compile-bytecode", "--target", source / "installed", source]
    subprocess.run([Path(sys.executable).with_name("uv"), *install, "--python", sys.executable], check=True)
    arguments = ["import", write_table(bench.folder / "table.csv", TABLE_ROWS), "--no-sync", "--home"]
    released = ["env", f"PYTHONPATH={source / 'installed'}", sys.executable, "-m", "effortgate"]
    theirs = bench.once(*released, *arguments, bench.folder / "theirs")
    ours = bench.once(EFFORTGATE, *arguments, bench.folder / "ours")
    bench.report("`import`, a table of 200,000 rows", "the first release", ours.seconds, theirs.seconds, 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, metavar="FOLDER", help="Also time these Claude Code transcripts.")
    parser.add_argument("--only", choices=["transcripts", "clients", "table"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve())
        if arguments.only in (None, "transcripts"):
            files = Transcripts(bench)
            simulated_transcripts(bench, files)
            if arguments.real:
                real_transcripts(bench, files, arguments.real)
            one_huge_transcript(bench)
        if arguments.only in (None, "clients"):
            every_client(bench, SESSIONS_PER_CLIENT)
        if arguments.only in (None, "table"):
            large_table(bench)
    bench.conclude()


if __name__ == "__main__":
    main()
