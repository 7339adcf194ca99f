"""The digest of a readout. It is stored with the readout as first given, so what it covers never changes."""

from collections.abc import Sequence

from effortgate.experiments.definition import Experiment
from effortgate.gates.readout.attribution import Observation
from effortgate.gates.stats.intervals import Verdict
from effortgate.tracking.basics.digests import digest

_RULE_FIELDS = {
    "harness",
    "models",
    "categories",
    "pool",
    "vary",
    "effort",
    "control",
    "treatments",
    "since",
    "days",
    "per_cell",
    "margin",
    "trust_hint",
    "reward_source",
    "assigned_only",
}
"""A definition cannot be edited, so a field that it gains later need not be covered, and must not be."""


def readout_digest(experiment: Experiment, counted: Sequence[Observation], verdicts: Sequence[Verdict | None]) -> str:
    """A fingerprint of the rule, the counted sessions and the verdicts, with each model named as it was stored."""
    stored_as = experiment.stored_as
    rule = experiment.with_models_renamed(stored_as).model_dump(mode="json", include=_RULE_FIELDS)
    entries = []
    for seen in counted:
        session = seen.session
        if session is not None and seen.cell is not None:
            cell = [stored_as.get(seen.cell.model or "", seen.cell.model), seen.cell.category]
            arm = stored_as.get(seen.arm or "", seen.arm) if experiment.vary == "model" else seen.arm
            entries.append([session.harness, session.session_id, cell, arm, seen.reward, session.cost_usd])
    return digest([rule, entries, verdicts])
