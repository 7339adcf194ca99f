"""From a record to the session: which origin wins for each field.

A session is derived when its record is written, and stored beside it. Its tokens and cost are in `spending`.
"""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import MIXED, UNCATEGORIZED, canonical_model, is_known
from effortgate.tracking.basics.rewards import REWARD_FIELDS, REWARD_SOURCES
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import GUARD_VERDICTS
from effortgate.tracking.sessions.counted import counted_threads
from effortgate.tracking.sessions.cut import threads_at_cut
from effortgate.tracking.sessions.record import (
    LATER,
    Assigned,
    Claims,
    Filled,
    Grading,
    Guarded,
    Record,
    Stated,
    Thread,
    Usage,
)
from effortgate.tracking.sessions.settings import CategoryRule, Settings
from effortgate.tracking.sessions.spending import spending_of

DERIVATION = 6
"""Raise this when a rule in this package changes: every ledger then derives its sessions anew."""
_TAG = "tag."
_NOT_TAGS = frozenset({*Stated.__annotations__, *REWARD_FIELDS.values()})
ATTRIBUTION_PERCENT = 90
"""A session belongs to the model, or the effort, behind this share of its main thread's output."""


class _Threads(NamedTuple):
    whole: list[Thread]
    at_cut: list[Thread] | None
    main: Thread | None
    place: Thread | None
    """The one that gives the project, the branch and the client's version."""


_NO_THREADS = _Threads([], None, None, None)


def derivation_digest(settings: Settings) -> str:
    """Changes whenever a stored record would be derived differently."""
    return digest([DERIVATION, settings.aliases, settings.default_effort, settings.prices, settings.category_rules])


def derive(record: Record, settings: Settings, deleted: bool = False, claims: Claims | None = None) -> dict[str, Any]:
    """The fields of `Session`. Of a resumed session, only the tokens and the cost go beyond its cut.

    `claims` are the record's, if the caller has them at hand.
    """
    claims = claims or record.by_origin()
    stated, assigned, filled, grading, guard = claims
    all_threads, cut_threads, main, place = _threads_of(record) if record.threads else _NO_THREADS
    threads = cut_threads or all_threads

    identity = _what_ran(record.harness, threads, stated, assigned, settings)
    timing = _timing_of(stated, filled, threads)
    status = stated.get("status") or (main.status if main else None) or "completed"
    rewards = _rewards_of(stated, grading, guard)
    reward_source = None if status == "infra_failure" else next(iter(rewards), None)
    resumed = None
    if cut_threads:
        before = spending_of(stated, cut_threads, identity["model"], timing["ended_at"], settings)
        resumed = {"until": _last_end(all_threads), "before": before}
    spending = spending_of(stated, all_threads, identity["model"], timing["ended_at"], settings)
    is_from_threads = bool(all_threads) and "cost_usd" not in stated and spending["cost_usd"] is not None
    doubts = _cost_doubts(record.harness, status, all_threads) if is_from_threads else []
    return {
        "session_id": record.session_id,
        "harness": record.harness or None,
        **identity,
        "category": _category(claims, place, settings),
        "status": status,
        "failure": main.failure if main else None,
        "denied_edits": sum([thread.denied_edits for thread in threads]) if threads else 0,
        "reward": rewards[reward_source] if reward_source else None,
        "reward_source": reward_source,
        "rewards": rewards,
        **spending,
        "cost_uncertain": bool(doubts),
        **timing,
        "resumed": resumed,
        "project": place.project if place else None,
        "branch": place.branch if place else None,
        "client_version": place.client_version if place else None,
        "tags": _tags({**assigned, **stated} if assigned else stated),
        "lessons": _lessons(stated.get("lessons", []), assigned, threads),
        "lessons_matched": assigned.get("lessons_matched", []),
        "lessons_withheld": assigned.get("lessons_withheld", []),
        "lessons_on_trial": assigned.get("lessons_on_trial", []),
        "assignment": assigned.get("id"),
        "journal_path": grading["path"] if grading else stated.get("journal_path"),
        "journal": _journal(grading),
        "guard_verdict": _guard_verdict_of(guard),
        "running": bool(guard.get("running")),
        "notes": _notes(all_threads, guard) + doubts + (_cost_notes(record.harness) if is_from_threads else []),
        "deleted": deleted,  # last, where the ledger looks for it
    }


def _threads_of(record: Record) -> _Threads:
    whole = counted_threads(record)
    at_cut = threads_at_cut(whole)
    main = next((thread for thread in at_cut or whole if thread.main), None)
    if any(name.startswith(f"{LATER} ") for name in record.threads):  # the work ended as its last part did
        main = max((each for each in at_cut or whole if each.main), key=lambda each: each.ended_at or "", default=None)
    return _Threads(whole, at_cut, main, main or whole[0])


def _category(claims: Claims, place: Thread | None, settings: Settings) -> str:
    named = claims.stated.get("category") or claims.assigned.get("category")
    if not named and claims.grading:
        named = claims.grading.get("category")
    if not named and place:
        named = next((rule.category for rule in settings.category_rules if _fits(rule, place)), None)
    return named or claims.filled.get("category") or UNCATEGORIZED


def _fits(rule: CategoryRule, thread: Thread) -> bool:
    if rule.branch is not None and not (thread.branch and fnmatchcase(thread.branch, rule.branch)):
        return False
    if rule.project is None:
        return True
    if not thread.project:
        return False
    pattern = os.path.expanduser(rule.project).replace("\\", "/").rstrip("/")
    folder = thread.project.replace("\\", "/") + "/"
    return fnmatchcase(folder, f"{pattern}/*") or fnmatchcase(folder, f"*/{pattern}/*")


def _tags(fields: Mapping[str, object]) -> dict[str, object]:
    names = fields.keys() - _NOT_TAGS
    return {name.removeprefix(_TAG): fields[name] for name in sorted(names) if name.startswith(_TAG)} if names else {}


def _lessons(stated: list[str], assigned: Assigned, threads: list[Thread]) -> list[str]:
    injected = {*stated, *assigned.get("lessons", ())}
    for thread in threads:
        injected.update(thread.lessons)
    return sorted(injected)


def _journal(grading: Grading | None) -> dict[str, object] | None:
    # Sorted, so that a grade is derived to the same bytes before and after it has been stored.
    return dict(sorted(grading["result"].items())) if grading else None


def _cost_doubts(harness: str, status: str, threads: list[Thread]) -> list[str]:
    doubts = {doubt for thread in threads if (doubt := thread.missing_spend or thread.cost_doubt)}
    if status in ("timeout", "interrupted") and harness_named(harness).logs_replies_late:
        doubts.add("it was cut short, and its client logs a reply only once that reply's tools have run")
    return sorted(doubts)


def _cost_notes(harness: str) -> list[str]:
    note = harness_named(harness).cost_note
    return [note] if note else []


def _notes(threads: list[Thread], guard: Guarded) -> list[str]:
    notes = []
    for thread in threads:
        if thread.missing_parent:
            notes.append(f"tokens may include those of its parent {thread.missing_parent}; import that too")
        if thread.bill_is_shared:
            notes.append("its client's total is not used, as it includes its parent's; import the parent too")
    if guard.get("refused"):
        notes.append("its last checkpoint was refused, so its final progress is unknown")
    return notes


def _what_ran(
    harness: str, threads: list[Thread], stated: Stated, assigned: Assigned, settings: Settings
) -> dict[str, Any]:
    """The model, the effort and the arm. The transcript beats what was stated, and that beats what was selected."""
    usage = _own_usage(threads) if threads else []
    selected_model = canonical_model(assigned.get("model"), settings.aliases)
    model, model_as_found = _model_that_ran(usage, settings) if usage else (None, None)
    if model is None:
        model = canonical_model(stated.get("model"), settings.aliases) or selected_model
        model_as_found = stated.get("model") or assigned.get("model")

    selected_effort = stated.get("selected_effort") or assigned.get("effort")
    effort, effort_source = _effort_that_ran(usage, stated, selected_effort)
    return {
        "model": model,
        "model_as_found": model_as_found,
        "effort": effort,
        "effort_source": effort_source,
        "selected_model": selected_model,
        "selected_effort": selected_effort,
        "effort_mismatch": stated.get("effort") not in (None, effort) or selected_effort not in (None, effort),
        "effort_override": stated.get("effort_override"),
        "arm": _arm_name(harness, model, effort, settings),
    }


def _own_usage(threads: list[Thread]) -> list[Usage]:
    """The main conversation's. Where it only handed the task on, as Codex does a review, its subagents'."""
    own = [part for thread in threads if thread.main for part in thread.usage if not part.aside]
    if own and all(part.is_empty for part in own):
        return [part for thread in threads for part in thread.usage if part.output and not part.aside] or own
    return own


def _model_that_ran(usage: list[Usage], settings: Settings) -> tuple[str | None, str | None]:
    """The canonical name, and how the transcript spells it."""
    canonical = {part.model: canonical_model(part.model, settings.aliases) for part in usage}
    model = _dominant([(canonical[part.model], part.output) for part in usage])
    spellings = [spelling for spelling, name in canonical.items() if spelling and model in (name, MIXED)]
    return model, ", ".join(sorted(spellings))


def _effort_that_ran(usage: list[Usage], stated: Stated, selected: str | None) -> tuple[str | None, str | None]:
    """The effort, and how it is known."""
    if usage and (in_transcript := _dominant([(part.effort, part.output) for part in usage])):
        return in_transcript, "transcript"
    if declared := stated.get("effort"):
        return declared, "declared"
    if hint := stated.get("effort_override") or selected:
        return hint, "hint"
    return None, None


def _dominant(outputs: list[tuple[str | None, int]]) -> str | None:
    """The name behind nearly all of the output, else `mixed`. Where there was no output, each entry counts as one."""
    if len(outputs) == 1:
        return outputs[0][0]
    totals: Counter[str | None] = Counter()
    any_output = any(output for _, output in outputs)
    for name, output in outputs:
        totals[name] += output if any_output else 1
    name, output = totals.most_common(1)[0]
    return name if output * 100 >= ATTRIBUTION_PERCENT * totals.total() else MIXED


def _arm_name(harness: str, model: str | None, effort: str | None, settings: Settings) -> str | None:
    """The most specific arm that the session updates. A model's default effort has no arm of its own."""
    if not harness or model is None or not is_known(model):
        return None
    is_qualified = is_known(effort) and effort != settings.default_effort_of(harness, model)
    return _name_of(harness, model, effort if is_qualified else None)


@lru_cache(maxsize=4096)
def _name_of(harness: str, model: str, effort: str | None) -> str:
    return Arm(harness, model, effort).name


def _timing_of(stated: Stated, filled: Filled, threads: list[Thread]) -> dict[str, Any]:
    """The start, the end and the duration, from whichever are known. A stated time beats the transcript's."""
    started = _parsed(stated.get("started_at"))
    ended = _parsed(stated.get("ended_at"))
    duration = stated.get("duration_s")
    if threads:
        own_threads = [thread for thread in threads if thread.main] or threads
        started = started or min(_all_parsed(thread.started_at for thread in own_threads), default=None)
        ended = ended or _last_end(threads)

    if ended is None and started and duration is not None:
        ended = started + timedelta(seconds=duration)
    elif ended is None:
        ended = _parsed(filled.get("ended_at")) or started
    elif started and started <= ended and duration is None:
        duration = (ended - started).total_seconds()
    if ended and (started is None or started > ended):
        started = None if duration is None else ended - timedelta(seconds=duration)
    return {"started_at": started, "ended_at": ended, "duration_s": duration}


def _last_end(threads: list[Thread]) -> datetime | None:
    return max(_all_parsed(thread.ended_at for thread in threads), default=None)


def _parsed(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _all_parsed(texts: Iterable[str | None]) -> list[datetime]:
    return [datetime.fromisoformat(text) for text in texts if text]


def _rewards_of(stated: Mapping[str, Any], grading: Grading | None, guard: Guarded) -> dict[str, float]:
    """Each source's value, in order of precedence. What was measured here beats what was stated for its source."""
    rewards = {source: stated[field] for source, field in REWARD_FIELDS.items() if field in stated}
    if not grading and not guard:
        return rewards
    if (progress := _final_progress(guard)) is not None:
        rewards["checkpoints"] = progress
    if grading:
        rewards["journal"] = grading["result"]["grade"]
    sources = REWARD_SOURCES
    if guard.get("refused"):  # the final progress is unknown, and neither an earlier one nor a lesser source stands in
        sources = sources[: sources.index("checkpoints")]
    return {source: rewards[source] for source in sources if rewards.get(source) is not None}


def _final_progress(guard: Guarded) -> float | None:
    judgements = guard.get("checkpoints")
    if not judgements or guard.get("running"):
        return None
    return min(1.0, max(0.0, float(judgements[-1]["checkpoint"]["progress"])))


def _guard_verdict_of(guard: Guarded) -> str | None:
    """The gravest verdict on any checkpoint. After a refused one, only an alarm is still known to hold."""
    if not guard:
        return None
    reached = {judgement["verdict"] for judgement in guard.get("checkpoints") or ()}
    reached |= guard.keys() & GUARD_VERDICTS.keys()
    verdict: str | None = max(reached, key=list(GUARD_VERDICTS).index, default=None)
    if verdict and guard.get("refused") and GUARD_VERDICTS[verdict] == "PROCEED":
        return None
    return verdict
