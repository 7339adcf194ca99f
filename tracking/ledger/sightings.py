"""Joining two sightings of one thread: a file that grew, a copy of it, or a second file that it goes on in."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from effortgate.tracking.basics.times import EARLIEST, LATEST
from effortgate.tracking.harnesses.threads import Call, Pause, ThreadLog


def token_count(calls: Iterable[Call]) -> int:
    return sum([call.input + call.output + call.cache_read + call.cache_write for call in calls])


def combine(stored: ThreadLog, new: ThreadLog) -> ThreadLog:
    """All that is known of a thread. No call is lost, and none is there twice."""
    is_undated = any(call.at is None for call in (*stored.calls, *new.calls))
    read_differently = stored.reader != new.reader
    if is_undated and (read_differently or not new.shared_calls):
        # Its calls cannot be matched one by one, so the sighting that reaches further stands alone.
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
    last = max(new, stored, key=lambda log: (log.ended or EARLIEST, log.reader, token_count(log.calls)))
    bills = {(bill.at, token_count(bill.by_model)): bill for bill in (*stored.bills, *new.bills)}
    return replace(
        first,
        reader=new.reader,
        calls=sorted(calls, key=lambda call: (call.at or LATEST, call.key if new.shared_calls else 0)),
        started=min((log.started for log in (stored, new) if log.started), default=None),
        ended=last.ended,
        status=last.status,
        failure=last.failure,
        branch=last.branch or first.branch,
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
    """The calls that lie outside the time that a sighting covers."""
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
