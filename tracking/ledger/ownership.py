"""Which calls, and how much of the client's own bill, belong to a thread and not to one that it was copied from."""

from collections.abc import Iterable
from datetime import datetime
from itertools import dropwhile

from effortgate.tracking.basics.times import LATEST
from effortgate.tracking.harnesses.threads import Bill, Call, ThreadLog
from effortgate.tracking.ledger.sightings import token_count
from effortgate.tracking.sessions.usage import Usage

_COST_DIGITS = 10


def seniority(log: ThreadLog) -> tuple[bool, datetime, bool, bool, datetime, int, str, str]:
    """The earliest session first. A copy keeps the original's times, so ties go to the one that ended first."""
    shows_copies = log.inherited_until is not None
    opened, ended = log.opened or LATEST, log.ended or LATEST
    return shows_copies, opened, log.copied, not log.main, ended, len(log.calls), log.session_id, log.name


def own_calls(log: ThreadLog, relatives: Iterable[ThreadLog]) -> list[Call]:
    """`relatives` are the threads that share its calls, or else its parent."""
    if log.shared_calls:
        seniors = [other for other in relatives if seniority(other) < seniority(log)]
        if not seniors and log.inherited_until is None:
            return log.calls
        taken: dict[int, list[Call]] = {}
        for senior in seniors:
            for call in senior.calls:
                taken.setdefault(call.key, []).append(call)
        return [call for call in log.calls if not _is_inherited(call, log, taken.get(call.key, ()))]
    if not log.parent or log.only_own_calls:
        return log.calls
    parents_keys = {call.key for parent in relatives for call in parent.calls}

    def is_replayed(call: Call) -> bool:
        return call.key in parents_keys or bool(call.at and log.opened and call.at < log.opened)

    return list(dropwhile(is_replayed, log.calls))


def _is_inherited(call: Call, log: ThreadLog, same_key: Iterable[Call]) -> bool:
    if log.inherited_until and call.at and call.at <= log.inherited_until:
        return True
    # A gateway may give one id to different replies. A copy has the original's time or its prompt, or no counts.
    return any(call.at == other.at or call.prompt_size in (0, other.prompt_size) for other in same_key)


def own_bill(log: ThreadLog, own: list[Call], relatives: Iterable[ThreadLog]) -> list[Usage] | None:
    """The client's total, less what a fork inherits. None if it states none, or the inherited part is unknown."""
    if not log.bills:
        return None
    own_keys = {call.key for call in own}
    inherited = [call for call in log.calls if call.key not in own_keys]
    last_inherited = max(inherited, key=lambda call: call.at or LATEST, default=None)
    parts = []
    for bill in _final_bills(log.bills):
        carried_over = None
        if last_inherited and _began_before(bill, last_inherited):
            carried_over = _carried_over(bill, last_inherited, own, _parents_bills(log, last_inherited, relatives))
            if carried_over is None:
                return None
        parts += _less(bill, carried_over)
    return parts


def _final_bills(bills: list[Bill]) -> list[Bill]:
    """The highest state of each running total. A client that has lost count begins another."""
    by_start = {}
    for bill in sorted(bills, key=_size):
        by_start[bill.counting_since] = bill
    return list(by_start.values())


def _size(bill: Bill) -> tuple[int, float]:
    return token_count(bill.by_model), sum(call.reported_cost or 0.0 for call in bill.by_model)


def _began_before(bill: Bill, call: Call) -> bool:
    return bill.counting_since is None or call.at is None or bill.counting_since <= call.at


def _parents_bills(log: ThreadLog, last_inherited: Call, relatives: Iterable[ThreadLog]) -> list[Bill]:
    """Those of the session that made the last call which a fork inherited."""
    holders = [other for other in relatives if any(call.key == last_inherited.key for call in other.calls)]
    return log.parents_bills or (min(holders, key=seniority).bills if holders else [])


def _carried_over(bill: Bill, last_inherited: Call, own: list[Call], parents_bills: list[Bill]) -> Bill | None:
    """The state of a running total when the fork took it over."""
    forked_by = min((call.at for call in own if call.at), default=LATEST)
    left_for_the_parent = token_count(bill.by_model) - token_count(call for call in own if _is_in(call, bill))
    candidates = [
        earlier
        for earlier in parents_bills
        if earlier.counting_since == bill.counting_since
        and (earlier.at is None or earlier.at <= forked_by)
        and token_count(earlier.by_model) <= max(0, left_for_the_parent)
    ]
    latest = max(candidates, key=_size, default=None)
    return latest if latest and _is_in(last_inherited, latest) else None


def _is_in(call: Call, bill: Bill) -> bool:
    return call.at is None or bill.at is None or call.at <= bill.at


def _less(bill: Bill, carried_over: Bill | None) -> list[Usage]:
    before = {call.model: call for call in carried_over.by_model} if carried_over else {}
    parts = []
    for now in bill.by_model:
        then = before.get(now.model) or Call(None, None)
        part = Usage(now.model, None, aside=True)
        part.input = max(0, now.input - then.input)
        part.output = max(0, now.output - then.output)
        part.cache_read = max(0, now.cache_read - then.cache_read)
        part.cache_write = max(0, now.cache_write - then.cache_write)
        if now.reported_cost is not None:
            part.reported_cost = round(max(0.0, now.reported_cost - (then.reported_cost or 0.0)), _COST_DIGITS)
        parts.append(part)
    return parts
