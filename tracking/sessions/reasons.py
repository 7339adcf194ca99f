"""The reasons for leaving a session out of a comparison."""

REASONS = {
    "before_start": "ended before the experiment started",
    "deleted": "deleted in MLflow",
    "guard_flagged": "flagged by the guard",
    "hint_only": "effort selected but not confirmed",
    "infra_failure": "infrastructure failure",
    "mixed_effort": "mixed efforts",
    "mixed_model": "mixed models",
    "never_returned": "assigned but never logged",
    "no_reward": "no reward",
    "not_as_assigned": "ran another arm or category than assigned",
    "not_assigned": "not assigned by this experiment",
    "nothing_to_compare": "no arm to compare it with",
    "other_arm": "not one of the arms compared",
    "other_category": "another category",
    "other_effort": "another effort",
    "other_harness": "another harness",
    "other_model": "another model",
    "reached_checkout": "may have seen the solution",
    "refused": "could not be read",
    "undated": "no end time",
    "unknown_effort": "effort unknown",
    "unknown_harness": "harness unknown",
    "unknown_model": "model unknown",
    "unknown_tag": "lacks the tag that varies",
    "unshared_category": "category not run by the other arm",
    "unshared_task": "task not run by the other arm",
}
"""Each reason for leaving a session out, as a JSON key and in words."""


def in_words(counts: dict[str, int]) -> str:
    """`no reward (3), effort unknown (1)`, the commonest first."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(f"{REASONS[reason]} ({count:,})" for reason, count in ranked)
