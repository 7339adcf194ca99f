"""What arms look like as MLflow runs."""

from collections.abc import Sequence

from effortgate.gates.arms import ArmSummary
from effortgate.mirroring.summary_values import known_metrics
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.mirror import views
from effortgate.tracking.mirror.runs import RunSpec

POOLED = "pooled"
"""Stands for the effort in a run that merges all of a model's efforts."""


def arm_runs(arms: Sequence[ArmSummary]) -> list[RunSpec]:
    several_harnesses = len({arm.harness for arm in arms}) > 1
    models = list(dict.fromkeys((arm.harness, arm.model) for arm in arms))
    specs = []
    for arm in arms:
        colour = views.arm_colour(models.index((arm.harness, arm.model)), arm.effort)
        spec = RunSpec(
            key=digest([arm.category, arm.arm], 32),
            name=_name(arm, several_harnesses),
            name_suffix="" if arm.category else " · all categories",
            tags=_tags(arm) | {"mlflow.runColor": colour},
            metrics=_metrics(arm),
        )
        specs.append(spec)
    return specs


def _name(arm: ArmSummary, with_harness: bool) -> str:
    # The UI cuts a long name at its end, so what differs most comes first.
    parts = [arm.effort or POOLED, arm.model]
    if with_harness:
        parts.append(arm.harness)
    if arm.category:
        parts.append(arm.category)
    return " · ".join(parts)


def _tags(arm: ArmSummary) -> dict[str, str]:
    if arm.category is None:
        category = views.ALL
    elif arm.category == views.ALL:
        category = "all (a category)"
    else:
        category = arm.category
    return {
        "category": category,
        "harness": arm.harness,
        "model": arm.model,
        "effort": arm.effort or POOLED,
        "arm": arm.arm,
        "pooled": "true" if arm.effort is None else "false",
        "scope": views.category_hash(arm.category),
    }


def _metrics(arm: ArmSummary) -> dict[str, float]:
    return known_metrics(
        n=arm.n,
        reward_mean=arm.mean_reward,
        reward_low=arm.reward_low,
        reward_high=arm.reward_high,
        reward_normalized=arm.mean_normalized,
        cost_usd_mean=arm.mean_cost_usd,
        duration_s_mean=arm.mean_duration_s,
        flagged_share=arm.flagged_share or None,
        **{f"{field}_mean": mean for field, mean in arm.mean_tokens.items()},
    )
