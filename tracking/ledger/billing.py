"""From the calls in transcripts to each session's usage, billing every call once.

A resumed or forked session repeats calls that another session made. The ledger keeps every thread's calls, and any
change re-bills all the threads that it touches, so the totals depend on the files alone and not on their order.
"""

from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise, takewhile

from msgspec.structs import replace

from effortgate.tracking.basics.times import LATEST, iso
from effortgate.tracking.harnesses.threads import Call, ThreadLog
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.prices import Rates, list_rates
from effortgate.tracking.sessions.record import Record, SessionKey, Thread, Usage


class Billing:
    """Use it inside a transaction."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._threads = intake.ledger.threads

    def add(self, log: ThreadLog) -> int:
        """Take in one thread of a transcript. Returns the id of its session's entry."""
        if log.parent and not log.main:
            self._place_subagent(log, log.parent)
        earlier = self._threads.earlier_sighting(log)
        if earlier:
            thread_id, stored = earlier
            log = _combine(stored, log)
            self._threads.update(thread_id, log)
        else:
            thread_id = self._threads.insert(log)

        rivals = self._rivals(thread_id, log)
        if log.shared_calls:
            self._threads.note_calls(thread_id, log)
        entry_id = self._bill(log, rivals.values(), known=earlier is not None)
        if log.shared_calls:
            affected = _contenders(log, rivals, was_known=earlier is not None)
        else:
            affected = self._threads.children_of(log)
        for other_id, other in affected.items():
            self._bill(other, self._rivals(other_id, other).values(), known=True)
        return entry_id

    def _rivals(self, thread_id: int, log: ThreadLog) -> dict[int, ThreadLog]:
        """The other threads that may hold some of this one's calls."""
        if log.shared_calls:
            return self._threads.sharing_calls(thread_id, log)
        return self._threads.named(log.harness, log.parent) if log.parent else {}

    def _place_subagent(self, log: ThreadLog, parent_name: str) -> None:
        """Put a subagent under the session at the root of its family, and its own subagents with it."""
        for parent in self._threads.named(log.harness, parent_name).values():
            log.session_id = parent.session_id
        if log.session_id == log.name:
            return
        for thread_id, child in self._threads.of_session(log.harness, log.name).items():
            self._threads.update(thread_id, replace(child, session_id=log.session_id))
        self._intake.absorb(SessionKey(log.harness, log.name), SessionKey(log.harness, log.session_id))

    def _bill(self, log: ThreadLog, rivals: Iterable[ThreadLog], known: bool) -> int:
        thread = _summarise(log, list(rivals))
        key = SessionKey(log.harness, log.session_id)
        entry = self._intake.ledger.entry(key)
        held = entry and entry.record.threads.get(log.name)
        if held and held.version[:3] == thread.version[:3]:
            thread.version = held.version
            # A ledger rebuilt from MLflow has not seen the rivals, so it must not take back calls once ceded.
            if thread != held and (known or held.missing_parent or _tokens(thread.usage) < _tokens(held.usage)):
                thread.version = (*held.version[:3], held.version[3] + 1)
            else:
                thread = held
        return self._intake.add(Record(*key, threads={log.name: thread}))


def _tokens(parts: Iterable[Usage | Call]) -> int:
    return sum([part.input + part.output + part.cache_read + part.cache_write for part in parts])


def _extent(log: ThreadLog) -> tuple[int, int, int]:
    return len(log.calls), _tokens(log.calls), int(log.ended.timestamp() * 1000) if log.ended else 0


def _combine(old: ThreadLog, new: ThreadLog) -> ThreadLog:
    """Two sightings of one thread: a file that grew, or a copy of it."""
    if not new.shared_calls:
        return max(new, old, key=_extent)
    calls = {call.key: call for call in old.calls}
    for call in new.calls:
        if (held := calls.setdefault(call.key, call)) is not call:
            held.keep_greatest(call)
    first = min(old, new, key=lambda log: log.opened or LATEST)
    last = max(new, old, key=lambda log: _extent(log)[::-1])
    starts = [log.started for log in (old, new) if log.started]
    return replace(
        first,
        calls=sorted(calls.values(), key=lambda call: (call.at or LATEST, call.key)),
        started=min(starts, default=None),
        ended=last.ended,
        status=last.status,
        branch=last.branch,
        copied=old.copied or new.copied,
    )


def _seniority(log: ThreadLog) -> tuple[datetime, bool, bool, datetime, int, str, str]:
    """The earliest session first. A copy keeps the original's times, so ties go to the one that ended first."""
    ended = log.ended or LATEST
    return log.opened or LATEST, log.copied, not log.main, ended, len(log.calls), log.session_id, log.name


def _contenders(log: ThreadLog, rivals: dict[int, ThreadLog], was_known: bool) -> dict[int, ThreadLog]:
    """The rivals that may have lost a call to this thread, or won one back: for each call, only its earliest holder."""
    unclaimed, found = {call.key for call in log.calls} if rivals else set(), {}
    for thread_id, rival in sorted(rivals.items(), key=lambda item: _seniority(item[1])):
        if held := unclaimed.intersection(call.key for call in rival.calls):
            unclaimed -= held
            if was_known or _seniority(log) < _seniority(rival):
                found[thread_id] = rival
    return found


def _own_calls(log: ThreadLog, rivals: list[ThreadLog]) -> list[Call]:
    if log.shared_calls:
        taken = {call.key for rival in rivals if _seniority(rival) < _seniority(log) for call in rival.calls}
        return [call for call in log.calls if call.key not in taken] if taken else log.calls
    if not log.parent:
        return log.calls
    parents = {call.key for rival in rivals for call in rival.calls}

    def inherited(call: Call) -> bool:
        return call.key in parents or bool(call.at and log.opened and call.at < log.opened)

    return log.calls[len(list(takewhile(inherited, log.calls))) :]


def _summarise(log: ThreadLog, rivals: list[ThreadLog]) -> Thread:
    calls = _own_calls(log, rivals)
    ceded = len(calls) < len(log.calls)
    started = log.started
    if ceded and log.shared_calls:
        started = min((call.at for call in calls if call.at), default=log.ended)
    return Thread(
        version=(*_extent(log), 0),
        main=log.main,
        usage=_usage(calls, log),
        started_at=iso(started) if started else None,
        ended_at=iso(log.ended) if log.ended else None,
        status=log.status,
        project=log.project,
        branch=log.branch,
        metered=log.metered,
        missing_parent=log.parent if log.copied and not rivals and not ceded else None,
    )


def _usage(calls: list[Call], log: ThreadLog) -> list[Usage]:
    """Add up calls by model and effort, pricing each at the tier of its own prompt."""
    groups: dict[tuple[str, str, bool], list[Call]] = {}
    for call in calls:
        groups.setdefault((call.model or "", call.effort or "", call.reported_cost is None), []).append(call)
    result = []
    for (model, _, unreported), group in sorted(groups.items()):
        total = _total(group)
        if not unreported:
            total.reported_cost = round(sum(call.reported_cost or 0.0 for call in group), 10)
        elif log.metered and (tiers := list_rates(model, log.ended)):
            total.list_cost = round(_tiered_cost(group, total, tiers[:1] if log.summed else tiers), 10)
        result.append(total)
    return result


def _total(calls: list[Call]) -> Usage:
    total = Usage(calls[0].model, calls[0].effort)
    for call in calls:
        total.input += call.input
        total.output += call.output
        total.cache_read += call.cache_read
        total.cache_write += call.cache_write
        total.cache_write_1h += call.cache_write_1h
    return total


def _tiered_cost(calls: list[Call], total: Usage, tiers: tuple[Rates, ...]) -> float:
    cost = tiers[0].cost(total)
    for lower, tier in pairwise(tiers):
        if long := [call for call in calls if call.input + call.cache_read + call.cache_write > tier.above]:
            cost += tier.cost(_total(long)) - lower.cost(_total(long))
    return cost
