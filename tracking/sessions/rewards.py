"""A session's rewards by source, and the guard's verdict on it."""

from effortgate.tracking.sessions.brief import GUARD_VERDICTS
from effortgate.tracking.sessions.claims import Grading, Guarded, Stated


def rewards_of(stated: Stated, grading: Grading | None, guard: Guarded) -> dict[str, float]:
    """Each source's value, in order of precedence."""
    rewards = {}
    if "reward" in stated:
        rewards["explicit"] = stated["reward"]
    if "reward_check" in stated:
        rewards["check"] = stated["reward_check"]
    if guard.get("refused"):  # the final progress is unknown, and neither an earlier one nor the journal stands in
        return rewards
    if (progress := _final_progress(guard)) is not None:
        rewards["checkpoints"] = progress
    elif "reward_checkpoints" in stated:
        rewards["checkpoints"] = stated["reward_checkpoints"]
    if (grade := grading["result"]["grade"] if grading else stated.get("reward_journal")) is not None:
        rewards["journal"] = grade
    return rewards


def _final_progress(guard: Guarded) -> float | None:
    judgements = guard.get("checkpoints")
    if not judgements or guard.get("running"):
        return None
    return min(1.0, max(0.0, float(judgements[-1]["checkpoint"]["progress"])))


def guard_verdict_of(guard: Guarded) -> str | None:
    """The gravest verdict on any checkpoint. After a refused one, only an alarm is still known to hold."""
    if not guard:
        return None
    reached = {judgement["verdict"] for judgement in guard.get("checkpoints") or ()}
    reached |= guard.keys() & GUARD_VERDICTS.keys()
    verdict: str | None = max(reached, key=list(GUARD_VERDICTS).index, default=None)
    if verdict and guard.get("refused") and GUARD_VERDICTS[verdict] == "PROCEED":
        return None
    return verdict
