"""From the threads in transcripts to each session's usage, billing every call once.

A resumed or forked session repeats calls that another session made. The ledger keeps every thread's calls, and any
change bills anew all the threads that it touches, so the totals depend on the files alone and not on their order.
"""

from bisect import bisect
from datetime import datetime
from itertools import pairwise
from math import isclose

from msgspec.structs import replace

from effortgate.tracking.basics.times import iso
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.harnesses.threads import READERS, Call, Pause, ThreadLog
from effortgate.tracking.ledger.calls import combine, own_bill, own_calls, seniority, token_count
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.cut import claim_cut, rewarded_at
from effortgate.tracking.sessions.prices import COST_DIGITS, list_price, price_list_version
from effortgate.tracking.sessions.record import BESIDE, Record, SessionKey, Thread, ThreadVersion, Usage
from effortgate.tracking.sessions.timeline import QUARTER_SECONDS

_SAME_COST = 0.001
"""Two costs that differ by less than this share differ only in their rounding."""
_PRICED_WITH = "price list"
"""The key under which the ledger notes the price list, and the readers, that its sessions were priced with."""


def reading_version() -> str:
    """Changes when the same transcript would be read differently."""
    return str(READERS)


def correct_history(intake: Intake) -> None:
    """With another price list or newer readers, price every session anew, also those whose files are gone."""
    ledger = intake.ledger
    version = f"{price_list_version()} {reading_version()}"
    if ledger.meta(_PRICED_WITH) == version:
        return
    with ledger.transaction():
        billing = Billing(intake)
        for thread_id, log in ledger.threads.each():
            billing.bill_again(thread_id, log)
        repriced = ledger.derive_all()
        intake.changes.update(dict.fromkeys(repriced, "updated"))
        # An import reports the sessions that it changed, but not every one that it looked at here.
        intake.changes = {entry_id: change for entry_id, change in intake.changes.items() if change != "unchanged"}
        ledger.set_meta(_PRICED_WITH, version)


class Billing:
    """Use it inside a transaction."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._threads = intake.ledger.threads

    def add(self, log: ThreadLog) -> int:
        """Take in one thread of a transcript. Returns the id of its session's entry."""
        log.reader = READERS
        if log.parent and not log.main:
            self._place_subagent(log, log.parent)
        earlier = self._threads.stored_version(log)
        if earlier:
            thread_id, stored = earlier
            log = combine(stored, log)
            self._threads.update(thread_id, log)
        else:
            thread_id = self._threads.insert(log)

        relatives = self._relatives(thread_id, log)
        if log.shared_calls:
            self._threads.note_calls(thread_id, log)
        if log.main:
            self._intake.transcripts_read.add(SessionKey(log.harness, log.session_id))
        entry_id = self._bill(log, list(relatives.values()), was_stored=earlier is not None)
        if entry_id in self._intake.kept_out:
            self._threads.keep_only_calls(SessionKey(log.harness, log.session_id))
        if log.shared_calls:
            affected = _threads_to_rebill(log, relatives, was_stored=earlier is not None)
        else:
            affected = self._threads.children_of(log)
        for other_id, other in affected.items():
            self.bill_again(other_id, other)
        return entry_id

    def bill_again(self, thread_id: int, log: ThreadLog) -> None:
        if self._intake.ledger.is_forgotten(SessionKey(log.harness, log.session_id)):
            return
        self._bill(log, list(self._relatives(thread_id, log).values()), was_stored=True)

    def _relatives(self, thread_id: int, log: ThreadLog) -> dict[int, ThreadLog]:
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
        held = self._threads.of_session(log.harness, log.name)
        if any(other.main and other.name != log.name for other in held.values()):
            # It was read before its parent was known. The calls that the two versions share are billed once.
            self._intake.attach(SessionKey(log.harness, log.name), SessionKey(log.harness, log.session_id), BESIDE)
            return
        for thread_id, child in held.items():
            self._threads.update(thread_id, replace(child, session_id=log.session_id))
        self._intake.absorb(SessionKey(log.harness, log.name), SessionKey(log.harness, log.session_id))

    def _bill(self, log: ThreadLog, relatives: list[ThreadLog], was_stored: bool) -> int:
        """Write a thread's summary into its session's record."""
        claims = Record(log.harness, log.session_id)
        entry = self._intake.ledger.entry(claims.key)
        held = entry.record.threads.get(log.name) if entry else None
        cut = entry.record.cut_at if entry else None
        if entry and entry.record.part_as:
            whole = self._intake.ledger.entry(self._intake.resolve(claims.key))
            cut = whole.record.cut_at if whole else None
        elif entry and cut is None and log.main and (cut := _end_before_resuming(log, entry.record, held)):
            claim_cut(claims, cut)
        thread = summarise(log, relatives, cut)
        claims.threads[log.name] = _successor(held, thread, was_stored) if held else thread
        return self._intake.add(claims)


def _end_before_resuming(log: ThreadLog, record: Record, held: Thread | None) -> datetime | None:
    """Where a session stopped, if it began another turn after it was rewarded."""
    rewarded = rewarded_at(record) if log.pauses else None
    if rewarded is None or (log.started and rewarded < log.started):
        return None
    pause = _first_pause_after(log, rewarded)
    if pause is None:
        return None
    seen_end = datetime.fromisoformat(held.ended_at) if held and held.ended_at else pause.ended
    return seen_end if pause.ended < seen_end < pause.resumed else pause.ended


def _successor(held: Thread, thread: Thread, was_stored: bool) -> Thread:
    """The summary to store. Where the same calls are billed differently, it must win over the one that is held."""
    if not held.version.saw_the_same(thread.version):
        return thread
    thread.version = held.version
    # A ledger rebuilt from MLflow has not seen the thread's relatives, so it must not take back their calls.
    takes_calls_back = _tokens(thread) > _tokens(held) or (held.bill and not thread.bill)
    if thread == held or (takes_calls_back and not was_stored and not held.missing_parent):
        return held
    if thread.missing_parent and not was_stored and not held.missing_parent:
        return held
    thread.version = held.version._replace(rebilled=held.version.rebilled + 1)
    return thread


def _tokens(thread: Thread) -> int:
    return sum(part.input + part.output + part.cache_read + part.cache_write for part in thread.usage)


def _threads_to_rebill(log: ThreadLog, relatives: dict[int, ThreadLog], was_stored: bool) -> dict[int, ThreadLog]:
    """The relatives that may have lost a call to this thread or won one back, and those that may carry on its bill."""
    if not relatives:
        return {}
    affected = {thread_id: other for thread_id, other in relatives.items() if other.bills and log.bills}
    unclaimed = {(call.key, call.at if call.key_may_repeat else None) for call in log.calls}
    # Only the earliest other holder of a call can have owned it.
    for thread_id, other in sorted(relatives.items(), key=lambda item: seniority(item[1])):
        if held := unclaimed.intersection((call.key, at) for call in other.calls for at in (call.at, None)):
            unclaimed -= held
            if was_stored or seniority(log) < seniority(other):
                affected[thread_id] = other
    return affected


def summarise(log: ThreadLog, relatives: list[ThreadLog], cut: datetime | None = None) -> Thread:
    """Add up a thread's own calls into what its session's record keeps.

    `relatives` are the threads that share its calls, or else its parent. `cut` is its session's.
    """
    calls = own_calls(log, relatives)
    has_inherited = len(calls) < len(log.calls)
    started = log.started
    if has_inherited and log.shared_calls:
        started = min((call.at for call in calls if call.at), default=log.ended)
    bill = own_bill(log, calls, relatives)
    billed_until = max((bill.at for bill in log.bills if bill.at), default=None) if bill else None
    cannot_tell_inherited = log.copied and not (relatives or has_inherited or log.only_own_calls)
    has_moved = log.main and any(branch != log.branch for _, branch in log.branches)
    thread = Thread(
        version=ThreadVersion(len(log.calls), token_count(log.calls), _milliseconds(log.ended), 0),
        main=log.main,
        usage=_usage(calls, log, billed_until),
        started_at=iso(started) if started else None,
        ended_at=iso(log.ended) if log.ended else None,
        status=log.status,
        project=log.project,
        branch=log.branch,
        client_version=log.client_version,
        metered=log.metered,
        missing_parent=log.parent if cannot_tell_inherited else None,
        reader=log.reader,
        bill=bill,
        billed_until=iso(billed_until) if billed_until else None,
        bill_is_shared=bool(log.bills) and bill is None,
        failure=log.failure,
        denied_edits=log.denied_edits,
        lessons=log.lessons,
        missing_spend=log.missing_spend,
        cost_doubt=log.cost_doubt,
        branches=sorted(log.branches) if has_moved else [],
    )
    if cut and (pause := _first_pause_after(log, cut)):
        thread.at_cut = summarise(_until(log, pause, cut), relatives)
    return thread


def _first_pause_after(log: ThreadLog, moment: datetime) -> Pause | None:
    """The gap before the first turn that began after a moment."""
    return next((pause for pause in log.pauses if pause.resumed > moment), None)


def _until(log: ThreadLog, pause: Pause, cut: datetime) -> ThreadLog:
    """The thread as it stood in a pause."""
    return replace(
        log,
        calls=[call for call in log.calls if call.at is None or call.at < pause.resumed],
        bills=[bill for bill in log.bills if bill.at is None or bill.at < pause.resumed],
        ended=max(pause.ended, cut) if log.main else pause.ended,
        status=pause.ending.status,
        failure=pause.ending.failure,
        denied_edits=pause.denied_edits,
    )


def _milliseconds(moment: datetime | None) -> int:
    return int(moment.timestamp() * 1000) if moment else 0


def _usage(calls: list[Call], log: ThreadLog, billed_until: datetime | None) -> list[Usage]:
    """One sum for each kind of call that is attributed or priced differently, by quarter of an hour and branch."""
    moves = sorted(since for since, _ in log.branches)[1:]
    groups: dict[tuple[tuple[int, int], str, str, bool, str, bool, bool], list[Call]] = {}
    for call in calls:
        after_bill = billed_until is not None and call.at is not None and call.at > billed_until
        unreported = call.reported_cost is None
        at = int(call.at.timestamp()) if call.at else -1
        period = at // QUARTER_SECONDS, bisect(moves, at)
        kind = period, call.model or "", call.effort or "", unreported, call.variant or "", call.aside, after_bill
        groups.setdefault(kind, []).append(call)
    usage = []
    for (*_, after_bill), group in sorted(groups.items()):
        total = _total(group)
        total.after_bill = after_bill
        if group[0].at:
            total.at = int(max([call.at for call in group if call.at]).timestamp())
        if group[0].reported_cost is not None:
            _take_reported_cost(total, group, log)
        elif log.metered:
            total.list_cost = _list_cost(group, total, log)
        usage.append(total)
    return usage


def _take_reported_cost(total: Usage, calls: list[Call], log: ThreadLog) -> None:
    """The cost of a client that may have guessed stands only where the price list bears it out."""
    harness = harness_named(log.harness)
    reported = round(sum(call.reported_cost or 0.0 for call in calls), COST_DIGITS)
    has_tokens = total.model is not None and not total.is_empty
    if has_tokens and total.model and harness.may_guess_cost(total.model):
        listed = _list_cost(calls, total, log)
        is_credible = harness.knows_new_models if listed is None else isclose(reported, listed, rel_tol=_SAME_COST)
        if not is_credible:
            total.list_cost = listed
            return
    total.reported_cost, total.at_clients_prices = reported, has_tokens and harness.has_price_table


def _total(calls: list[Call]) -> Usage:
    first = calls[0]
    total = Usage(first.model, first.effort, variant=first.variant, aside=first.aside)
    for call in calls:
        total.input += call.input
        total.output += call.output
        total.cache_read += call.cache_read
        total.cache_write += call.cache_write
        total.cache_write_1h += call.cache_write_1h
        total.searches += call.searches
    return total


def _list_cost(calls: list[Call], total: Usage, log: ThreadLog) -> float | None:
    """Each call at the tier of its own prompt. None leaves the sum to be priced when its session is derived."""
    price = list_price(total.model, calls[-1].at or log.ended, total.variant)
    if price is None or (total.searches and price.per_search is None):
        return None
    cost = price.tiers[0].cost(total) + total.searches * (price.per_search or 0.0)
    for lower, tier in pairwise(() if log.summed else price.tiers):
        if long_calls := [call for call in calls if call.prompt_size > tier.above]:
            long_total = _total(long_calls)
            cost += tier.cost(long_total) - lower.cost(long_total)
    return round(cost, COST_DIGITS)
