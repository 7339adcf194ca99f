"""From a record to the session: which origin wins for each field."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.sessions.claims import Assigned, Claims, Grading, Guarded, Stated
from effortgate.tracking.sessions.cut import threads_at_cut
from effortgate.tracking.sessions.identity import what_ran
from effortgate.tracking.sessions.record import Record
from effortgate.tracking.sessions.rewards import guard_verdict_of, rewards_of
from effortgate.tracking.sessions.settings import CategoryRule, Settings
from effortgate.tracking.sessions.spending import spending_of
from effortgate.tracking.sessions.timing import last_end, timing_of
from effortgate.tracking.sessions.usage import Thread

DERIVATION = 3
"""Raise this when a rule in this package changes: every ledger then derives its sessions anew."""
_TAG = "tag."
_NOT_TAGS = frozenset(Stated.__annotations__)


class _Threads(NamedTuple):
    whole: list[Thread]
    at_cut: list[Thread] | None
    main: Thread | None
    place: Thread | None
    """The one that gives the project and the branch."""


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

    identity = what_ran(record.harness, threads, stated, assigned, settings)
    timing = timing_of(stated, filled, threads)
    status = stated.get("status") or (main.status if main else None) or "completed"
    rewards = rewards_of(stated, grading, guard)
    reward_source = None if status == "infra_failure" else next(iter(rewards), None)
    resumed = None
    if cut_threads:
        before = spending_of(stated, cut_threads, identity["model"], timing["ended_at"], settings)
        resumed = {"until": last_end(all_threads), "before": before}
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
        **spending_of(stated, all_threads, identity["model"], timing["ended_at"], settings),
        **timing,
        "resumed": resumed,
        "project": place.project if place else None,
        "branch": place.branch if place else None,
        "tags": _tags({**assigned, **stated} if assigned else stated),
        "lessons": _lessons(stated.get("lessons", []), assigned, threads),
        "lessons_matched": assigned.get("lessons_matched", []),
        "lessons_withheld": assigned.get("lessons_withheld", []),
        "lessons_on_trial": assigned.get("lessons_on_trial", []),
        "assignment": assigned.get("id"),
        "journal_path": grading["path"] if grading else stated.get("journal_path"),
        "journal": _journal(grading),
        "guard_verdict": guard_verdict_of(guard),
        "running": bool(guard.get("running")),
        "notes": _notes(all_threads, guard),
        "deleted": deleted,
    }


def _threads_of(record: Record) -> _Threads:
    whole = [record.threads[name] for name in sorted(record.threads)]
    at_cut = threads_at_cut(whole)
    main = next((thread for thread in at_cut or whole if thread.main), None)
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
