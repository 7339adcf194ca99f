"""A readout beside the one first given, which is stored with its digest: so what the digest covers never changes."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from effortgate.experiments.definition import Experiment
from effortgate.gates.live.observations import Observation, Observed
from effortgate.gates.live.window import WINDOW_RULES, Window
from effortgate.gates.stats.intervals import Verdict
from effortgate.gates.verdict.results import FirstGiven
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.times import minute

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
_FIRST_FAIR_RULES = 2
"""The first `WINDOW_RULES` that checked whether a look favours one arm."""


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
            entries.append([session.harness, session.session_id, cell, arm, session.reward, session.cost_usd])
    return digest([rule, entries, verdicts])


def compare_with_first(
    experiment: Experiment, observed: Observed, window: Window, now: datetime, first: FirstGiven | None
) -> tuple[str, FirstGiven | None, list[str]]:
    """Today's digest, the first readout if that has changed, and the warning which says why."""
    verdicts = [series.verdict for series in window.series]
    digest = readout_digest(experiment, observed.counted(window.until(now)), verdicts)
    if first is None:
        return digest, None, []

    # Under other rules the window may have ended with its last stage, where it now goes on to cover all history.
    ends = {window.until(now), window.looked_at or now} if first.rules < WINDOW_RULES else set()
    only_rules_changed = any(
        readout_digest(experiment, observed.counted(end), first.verdicts) == first.digest for end in ends
    )
    if only_rules_changed and first.verdicts == verdicts:
        digest = first.digest  # the same data gives the same verdicts, so the stored readout stands
    changed_from = first if first.digest != digest else None

    was_unfair = first.rules < _FIRST_FAIR_RULES and any(series.unfair for series in window.series)
    if not changed_from and not was_unfair:
        return digest, None, []
    cause = "A correction to the gate's rule" if only_rules_changed else "Late or corrected data"
    why = ""
    if was_unfair:
        cause = "A correction to the gate's rule" + ("" if only_rules_changed else ", and late or corrected data,")
        why = " An earlier version took each arm's earliest sessions, which can favour one arm."
    if first.verdicts == verdicts:
        return digest, changed_from, [f"{cause} changed the figures since {minute(first.at)}, but no verdict.{why}"]
    warning = f"{cause} changed this readout.{why} First given on {minute(first.at)}: {first.summary}"
    return digest, changed_from, [warning]


def first_verdict(given: Mapping[int, FirstGiven], stage: int, index: int, today: Verdict | None) -> Verdict | None:
    """The verdict first given for a cell, if it is not today's. `inconclusive` stands only until an extension."""
    verdicts = [first.verdicts[index] for _, first in sorted(given.items())]
    decisive = [verdict for verdict in verdicts if verdict != "inconclusive"]
    found = decisive[0] if decisive else "inconclusive" if stage in given else None
    return found if found != today else None
