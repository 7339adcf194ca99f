"""Which calls a thread has, and which of them, and how much of the client's own bill, are its own.

A resumed or forked session repeats the calls of the one that it was copied from.
"""

from collections.abc import Iterable
from datetime import datetime
from itertools import dropwhile

from msgspec.structs import replace

from effortgate.tracking.basics.times import EARLIEST, LATEST
from effortgate.tracking.harnesses.threads import Bill, Call, Pause, ThreadLog
from effortgate.tracking.sessions.prices import COST_DIGITS
from effortgate.tracking.sessions.record import Usage


def token_count(calls: Iterable[Call]) -> int:
    return sum([call.input + call.output + call.cache_read + call.cache_write for call in calls])


def combine(stored: ThreadLog, new: ThreadLog) -> ThreadLog:
    """Join two versions of a thread: a file that grew, a copy of it, or a second file that it goes on in.

    No call is lost, and none is there twice.
    """
    is_undated = any(call.at is None for call in (*stored.calls, *new.calls))
    read_differently = stored.reader != new.reader
    if is_undated and (read_differently or not new.shared_calls):
        # Its calls cannot be matched one by one, so the version that reaches further stands alone.
        if read_differently and (new.ended or EARLIEST) >= (stored.ended or EARLIEST):
            return new
        return max(new, stored, key=lambda log: (len(log.calls), token_count(log.calls), log.ended or EARLIEST))

    if new.shared_calls and not read_differently:
        calls = _union(stored.calls, new.calls)
    elif not read_differently and {_identity(call) for call in new.calls} <= {_identity(c) for c in stored.calls}:
        calls = stored.calls
    else:
        calls = _before_or_after(stored.calls, new) + new.calls
    first = min(new, stored, key=lambda log: (log.opened or LATEST, log.started or LATEST))
    last = max(
        new, stored, key=lambda log: (log.ended or EARLIEST, log.reader, token_count(log.calls), bool(log.failure))
    )
    bills = {(bill.at, token_count(bill.by_model)): bill for bill in (*stored.bills, *new.bills)}
    return replace(
        first,
        reader=new.reader,
        calls=sorted(calls, key=lambda call: (call.at or LATEST, call.key if new.shared_calls else 0)),
        started=min((log.started for log in (stored, new) if log.started), default=None),
        ended=last.ended,
        status=last.status,
        failure=last.failure,
        missing_spend=last.missing_spend,
        cost_doubt=last.cost_doubt,
        branch=last.branch or first.branch,
        branches=sorted({*stored.branches, *new.branches}),
        client_version=last.client_version or first.client_version,
        copied=stored.copied or new.copied,
        bills=sorted(bills.values(), key=lambda bill: (bill.at or EARLIEST, token_count(bill.by_model))),
        parents_bills=new.parents_bills or stored.parents_bills,
        pauses=_all_pauses(stored, new),
        denied_edits=max(stored.denied_edits, new.denied_edits),
        lessons=sorted({*stored.lessons, *new.lessons}),
    )


def _identity(call: Call) -> tuple[int, datetime | None]:
    return call.key, call.at


def _union(stored: list[Call], new: list[Call]) -> list[Call]:
    """A gateway's first reply gets another key once a second shows that its id repeats, so times are matched too."""
    by_key = {call.key: call for call in stored}
    new_keys = {call.key for call in new}
    unmatched = {(call.at, call.prompt_size): call for call in stored if call.at and call.key not in new_keys}
    for call in new:
        if held := by_key.get(call.key):
            held.keep_greatest(call)
        elif held := unmatched.pop((call.at, call.prompt_size), None) if call.at else None:
            held.keep_greatest(call)
            if len(new) > len(stored):
                by_key[call.key] = replace(by_key.pop(held.key), key=call.key)
        else:
            by_key[call.key] = call
    return list(by_key.values())


def _before_or_after(calls: list[Call], log: ThreadLog) -> list[Call]:
    """The calls that lie outside the time that a version of a thread covers."""
    times = [time for time in (log.started, log.ended, *(call.at for call in log.calls)) if time]
    if not times:
        return calls
    start, end = min(times), max(times)
    return [call for call in calls if call.at and not start <= call.at <= end]


def _all_pauses(stored: ThreadLog, new: ThreadLog) -> list[Pause]:
    pauses = {pause.resumed: pause for pause in (*stored.pauses, *new.pauses)}
    for earlier, later in ((stored, new), (new, stored)):
        if earlier.ended and later.started and earlier.ended < later.started:
            pauses[later.started] = Pause(earlier.ended, later.started, earlier.ending, earlier.denied_edits)
    return [pauses[resumed] for resumed in sorted(pauses)]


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
    return any(
        call.at == other.at or (call.prompt_size in (0, other.prompt_size) and not other.key_may_repeat)
        for other in same_key
    )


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
            part.reported_cost = round(max(0.0, now.reported_cost - (then.reported_cost or 0.0)), COST_DIGITS)
        parts.append(part)
    return parts
