"""From a record's claims to the session: which origin wins for each field."""

import os
from collections import Counter
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import MIXED, UNCATEGORIZED, canonical_model, is_known
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import GUARD_VERDICTS
from effortgate.tracking.sessions.prices import cost_of
from effortgate.tracking.sessions.record import Record, Thread, Usage
from effortgate.tracking.sessions.settings import CategoryRule, Settings

DERIVATION = 2
"""Raise this when a rule below changes: every ledger then derives its sessions anew."""
ATTRIBUTION_PERCENT = 90


def derivation_digest(settings: Settings) -> str:
    """Changes whenever a stored record would be derived differently."""
    return digest([DERIVATION, settings.aliases, settings.default_effort, settings.prices, settings.category_rules])


def derive(record: Record, settings: Settings, deleted: bool = False) -> dict[str, Any]:
    """The fields of `Session`."""
    origins: dict[str, dict[str, Any]] = {}
    for name, (value, _) in record.claims.items():
        origin, _, field = name.partition(".")
        origins.setdefault(origin, {})[field] = value
    stated = origins.get("table", {}) | origins.get("user", {})
    assigned, journal, fill, guard = (origins.get(name, {}) for name in ("assignment", "journal", "fill", "guard"))
    threads = [record.threads[name] for name in sorted(record.threads)]
    main = next((thread for thread in threads if thread.main), None)
    place = main or next(iter(threads), None)

    status = stated.get("status") or (main and main.status) or "completed"
    graded = journal.get("grading")
    checkpoints = guard.get("checkpoints") or []
    rewards = _rewards(stated, graded, [] if guard.get("running") else checkpoints)
    reached = {entry["verdict"] for entry in checkpoints} | (guard.keys() & GUARD_VERDICTS.keys())
    verdict = max(reached, key=list(GUARD_VERDICTS).index, default=None)
    if guard.get("refused"):  # the final progress is unknown, and neither an earlier one nor the journal stands in
        rewards = {name: value for name, value in rewards.items() if name in ("explicit", "check")}
        verdict = verdict if verdict and GUARD_VERDICTS[verdict] != "PROCEED" else None
    source = None if status == "infra_failure" else next(iter(rewards), None)
    own_usage = [usage for thread in threads if thread.main for usage in thread.usage]
    identity = _what_ran(record.harness, own_usage, stated, assigned, settings)
    times = _times(stated, fill, threads)
    orphans = [thread.missing_parent for thread in threads if thread.missing_parent]
    return {
        "session_id": record.session_id,
        "harness": record.harness or None,
        **identity,
        "category": (
            stated.get("category")
            or assigned.get("category")
            or (graded and graded.get("category"))
            or (place and next((rule.category for rule in settings.category_rules if _fits(rule, place)), None))
            or fill.get("category")
            or UNCATEGORIZED
        ),
        "status": status,
        "reward": rewards[source] if source else None,
        "reward_source": source,
        "rewards": rewards,
        **_spending(stated, threads, identity["model"], times["ended_at"], settings),
        **times,
        "project": place and place.project,
        "branch": place and place.branch,
        "tags": {name[4:]: value for name, value in sorted((assigned | stated).items()) if name.startswith("tag.")},
        "lessons": sorted({*stated.get("lessons", ()), *assigned.get("lessons", ())}),
        **{name: assigned.get(name, []) for name in ("lessons_matched", "lessons_withheld", "lessons_on_trial")},
        "assignment": assigned.get("id"),
        "journal_path": graded["path"] if graded else stated.get("journal_path"),
        "journal": graded and dict(sorted(graded["result"].items())),
        "guard_verdict": verdict,
        "running": bool(guard.get("running")),
        "notes": [f"tokens may include those of its parent {parent}; import that too" for parent in orphans]
        + ["its last checkpoint was refused, so its final progress is unknown"] * bool(guard.get("refused")),
        "deleted": deleted,
    }


def _dominant(shares: list[tuple[str | None, int]]) -> str | None:
    """The name behind at least 90% of the output, else `mixed`."""
    totals: Counter[str | None] = Counter()
    silent = not any(output for _, output in shares)
    for name, output in shares:
        totals[name] += 1 if silent else output
    if not totals:
        return None
    name, output = totals.most_common(1)[0]
    return name if output * 100 >= ATTRIBUTION_PERCENT * totals.total() else MIXED


def _what_ran(
    harness: str, usage: list[Usage], stated: dict[str, Any], assigned: dict[str, Any], settings: Settings
) -> dict[str, Any]:
    models = [canonical_model(part.model, settings.aliases) for part in usage]
    model = _dominant([(name, part.output) for name, part in zip(models, usage, strict=True)])
    selected_model = canonical_model(assigned.get("model"), settings.aliases)
    if model is None:
        as_found = stated.get("model") or assigned.get("model")
        model = canonical_model(stated.get("model"), settings.aliases) or selected_model
    else:
        spellings = {p.model for name, p in zip(models, usage, strict=True) if p.model and model in (name, MIXED)}
        as_found = ", ".join(sorted(spellings))

    selected = stated.get("selected_effort") or assigned.get("effort")
    ran = _dominant([(part.effort, part.output) for part in usage])
    by_source = {"transcript": ran, "declared": stated.get("effort"), "hint": stated.get("effort_override") or selected}
    source = next((name for name, value in by_source.items() if value), None)
    effort = by_source[source] if source else None

    arm = None
    if harness and model and is_known(model):
        qualified = is_known(effort) and effort != settings.default_effort_of(harness, model)
        arm = Arm(harness, model, effort if qualified else None).name
    return {
        "model": model,
        "model_as_found": as_found,
        "effort": effort,
        "effort_source": source,
        "selected_model": selected_model,
        "selected_effort": selected,
        "effort_mismatch": any(value not in (None, effort) for value in (stated.get("effort"), selected)),
        "effort_override": stated.get("effort_override"),
        "arm": arm,
    }


def _rewards(stated: dict[str, Any], graded: dict[str, Any] | None, checkpoints: list[Any]) -> dict[str, float]:
    final = min(1.0, max(0.0, float(checkpoints[-1]["checkpoint"]["progress"]))) if checkpoints else None
    values = {
        "explicit": stated.get("reward"),
        "check": stated.get("reward_check"),
        "checkpoints": stated.get("reward_checkpoints") if final is None else final,
        "journal": graded["result"]["grade"] if graded else stated.get("reward_journal"),
    }
    return {source: value for source, value in values.items() if value is not None}


def _times(stated: dict[str, Any], fill: dict[str, Any], threads: list[Thread]) -> dict[str, Any]:
    def moments(*texts: str | None) -> list[datetime]:
        return [datetime.fromisoformat(text) for text in texts if text]

    own = [thread for thread in threads if thread.main] or threads
    started = min(moments(stated.get("started_at")) or moments(*(t.started_at for t in own)), default=None)
    ended = max(moments(stated.get("ended_at")) or moments(*(t.ended_at for t in threads)), default=None)
    duration = stated.get("duration_s")
    if ended is None and started and duration is not None:
        ended = started + timedelta(seconds=duration)
    elif ended is None:
        ended = max(moments(fill.get("ended_at")), default=started)
    elif started and started <= ended and duration is None:
        duration = (ended - started).total_seconds()
    if ended and (started is None or started > ended):
        started = None if duration is None else ended - timedelta(seconds=duration)
    return {"started_at": started, "ended_at": ended, "duration_s": duration}


def _spending(
    stated: dict[str, Any], threads: list[Thread], model: str | None, at: datetime | None, settings: Settings
) -> dict[str, Any]:
    metered = [thread for thread in threads if thread.metered]
    usage = [part for thread in metered for part in thread.usage]
    if metered:
        counts = [sum(getattr(part, name.removesuffix("_tokens")) for part in usage) for name in TOKEN_FIELDS]
    else:
        counts = [stated.get(name) for name in TOKEN_FIELDS]
        if is_known(model) and None not in counts[:2]:
            usage = [Usage(model, None, counts[0], counts[1], counts[2] or 0, counts[3] or 0)]

    cost, source = stated.get("cost_usd"), "reported"
    spent = [p for p in usage if p.input or p.output or p.cache_read or p.cache_write or p.reported_cost is not None]
    if cost is None and spent and not any(thread.missing_parent for thread in metered):
        costs = [cost_of(part, at, settings) for part in spent]
        cost = None if None in costs else round(sum(part or 0.0 for part in costs), 10)
        source = "reported" if all(part.reported_cost is not None for part in spent) else "priced"
    return {
        **dict(zip(TOKEN_FIELDS, counts, strict=True)),
        "cost_usd": cost,
        "cost_source": None if cost is None else source,
    }


def _fits(rule: CategoryRule, thread: Thread) -> bool:
    if rule.branch is not None and not (thread.branch and fnmatchcase(thread.branch, rule.branch)):
        return False
    if rule.project is None:
        return True
    pattern = os.path.expanduser(rule.project).replace("\\", "/").rstrip("/")
    folder = (thread.project or "").replace("\\", "/") + "/"
    return bool(thread.project) and (fnmatchcase(folder, f"{pattern}/*") or fnmatchcase(folder, f"*/{pattern}/*"))
