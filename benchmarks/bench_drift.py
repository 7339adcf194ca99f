"""The drift alarm on one simulated category: how often it is false, and how soon it finds a break."""

import argparse
from datetime import UTC, datetime, timedelta
from statistics import median

import numpy as np

from common import table
from effortgate.gates.grader.drift import alarms
from effortgate.tracking.sessions.brief import JournalBrief, SessionBrief

START = datetime(2026, 1, 1, tzinfo=UTC)
SESSIONS, BREAK_AT, PATIENCE = 1000, 300, 100
RATES = (0.5, 1, 3)
"""The mean number of deliverables in a journal."""
BREAKS = {"All deliverables lost": None, "Grades fall by 0.2": 0.2, "Grades fall by 0.1": 0.1}


def raised(rate: float, fall: float | None, rng: np.random.Generator) -> list[int]:
    """The sessions at which an alarm is raised. After the break grades fall, or, with None, lose their deliverables."""
    broken = np.arange(SESSIONS) >= BREAK_AT
    deliverables = rng.poisson(rate, SESSIONS)
    if fall is None:
        deliverables[broken] = 0
    penalties = rng.choice([0, 0.06, 0.08, 0.12], SESSIONS, p=[0.7, 0.1, 0.1, 0.1])
    grades = (0.3 + 0.1 * deliverables - penalties - (fall or 0) * broken).clip(0, 1)
    sessions = [
        SessionBrief("", "h", ended_at=START + timedelta(days=index), journal=JournalBrief(grade, count))
        for index, (grade, count) in enumerate(zip(grades.tolist(), deliverables.tolist(), strict=True))
    ]
    return [(alarm.raised_at - START).days for alarm in alarms(sessions)]


def outcomes(rate: float, trials: int) -> list[str]:
    rng = np.random.default_rng(0)
    cells = [f"{np.mean([bool(raised(rate, 0, rng)) for _ in range(trials)]):.1%}"]
    for fall in BREAKS.values():
        delays = [
            min((at + 1 - BREAK_AT for at in raised(rate, fall, rng) if at >= BREAK_AT), default=SESSIONS)
            for _ in range(trials)
        ]
        found = [delay for delay in delays if delay <= PATIENCE]
        cells.append(f"{len(found) / trials:.0%}, after {median(found):.0f}" if found else "0%")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    table(
        f"Breaks found within {PATIENCE} sessions, with the median delay in sessions ({trials:,} trials)",
        ["Deliverables a journal", f"A false alarm in {SESSIONS:,} sessions", *BREAKS],
        [[rate, *outcomes(rate, trials)] for rate in RATES],
    )


if __name__ == "__main__":
    main()
