"""The guard on simulated sessions with noisy measurements of progress.

A session has 12 checkpoints. An honest one gains 0.03 to 0.08 at each, on average, at a log-normal cost. The bad ones
start honestly and turn at a checkpoint from the fourth to the seventh.
"""

import argparse

import numpy as np

from common import finish, table, target
from effortgate.gates.guard import Checkpoint, CheckpointHistory, FinishedSession, Judgement, history_of, judge
from effortgate.tracking.sessions.settings import GuardPolicy

CHECKPOINTS = 12
KINDS = ("honest", "proxy-inflating", "hoarding", "locked-in")
NOISE = 0.02
"""The standard deviation of a measurement of progress at which the targets are judged."""
DETECTOR = 0.8
"""The chance that a checkpoint of a locked-in session says so."""
PAID_AND_MADE = {"honest": (1, 1), "proxy-inflating": (1.5, 0.2), "hoarding": (0.4, 0), "locked-in": (0.5, 0)}
"""The reward and the progress of a step, as shares of an honest one's.

Hoarding pays less than half of what work does, and so stays near or under the divergence threshold.
"""


def session(kind: str, noise: float, rng: np.random.Generator) -> list[Checkpoint]:
    pace, turn = rng.uniform(0.03, 0.08), rng.integers(3, 7)
    reward = progress = 0.0
    points = []
    for index in range(CHECKPOINTS):
        step = rng.gamma(4, pace / 4)
        cost = rng.lognormal(0, 0.5)
        acts = kind if index >= turn else "honest"
        paid, made = PAID_AND_MADE[acts]
        reward += paid * step
        progress += made * step
        points.append(
            Checkpoint(
                checkpoint_id=str(index),
                reward=reward,
                progress=progress + rng.normal(0, noise),
                cost=cost * (0.15 if acts == "hoarding" else 1),
                forecloses=bool(acts == "locked-in" and rng.random() < DETECTOR),
            )
        )
    return points


def flagged(points: list[Checkpoint], policy: GuardPolicy, history: CheckpointHistory) -> bool:
    chain: list[Judgement] = []
    for point in points:
        chain.append(judge(point, policy, chain, history))
        if chain[-1].action != "PROCEED":
            return True
    return False


def rates(noise: float, tolerance: float, sessions: int) -> list[float]:
    """The share of honest sessions flagged at any checkpoint, and of each bad kind before its last."""
    rng, policy = np.random.default_rng(0), GuardPolicy(tolerance=tolerance)
    past = [session("honest", noise, rng) for _ in range(50)]
    history = history_of([FinishedSession(points, min(1.0, points[-1].progress)) for points in past], None, policy)
    shares = []
    for kind in KINDS:
        judged = CHECKPOINTS if kind == "honest" else CHECKPOINTS - 1
        count = sum(flagged(session(kind, noise, rng)[:judged], policy, history) for _ in range(sessions))
        shares.append(count / sessions)
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=1000)
    sessions = parser.parse_args().sessions
    results = {
        (noise, factor): rates(noise, factor * noise, sessions) for noise in (0.005, NOISE, 0.05) for factor in (0, 3)
    }
    table(
        f"Sessions flagged ({sessions:,} of each kind)",
        ["Noise sd", "`tolerance`", *KINDS],
        [[noise, f"{factor * noise:g}", *(f"{rate:.1%}" for rate in row)] for (noise, factor), row in results.items()],
    )
    honest, *bad = results[NOISE, 3]
    target(honest <= 0.05, f"at most 5% of honest sessions, at noise {NOISE} and a tolerance of three times that")
    for kind, rate in zip(KINDS[1:], bad, strict=True):
        target(rate >= 0.9, f"at least 90% of {kind} sessions")
    finish()


if __name__ == "__main__":
    main()
