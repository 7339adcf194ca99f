"""A bounded run of random damage to every kind of input. It fails on a traceback, or on an input that takes seconds."""

import argparse
import faulthandler
import logging
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from common import finish, target
from mutations import FORMATS, check_history, damaged, use

SEEDS_PER_HOME = 25
SLOW_SECONDS, HANG_SECONDS = 5, 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()
    deadline, first, faults = time.monotonic() + options.seconds, options.first_seed, Counter[str]()

    def attempt(label: str, work, *arguments: object) -> None:
        began = time.monotonic()
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            work(*arguments)
            assert time.monotonic() - began < SLOW_SECONDS, "it was slow"
        except Exception as error:
            place = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-" not in frame.filename][-1]
            fault = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
            faults[fault] += 1
            if faults[fault] == 1:
                print(f"{label}: {fault}: {ascii(str(error))[:200]}", flush=True)

    while time.monotonic() < deadline:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ |= dict.fromkeys(("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "EFFORTGATE_HOME"), scratch)
            for number, name in enumerate(FORMATS):
                folder = Path(scratch, str(number))
                for seed in range(first, first + SEEDS_PER_HOME):
                    attempt(f"{name}, seed {seed}", use, name, damaged(name, seed), folder)
                attempt(f"{name}, seeds from {first}", check_history, folder)
        first += SEEDS_PER_HOME
    inputs = (first - options.first_seed) * len(FORMATS)
    target(not faults, f"no traceback or hang on {inputs:,} damaged inputs ({faults.total()} faults)")
    finish()


if __name__ == "__main__":
    main()
