"""When a session's tokens and money were spent, to the quarter of an hour, so that any time zone's days can be told."""

from bisect import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from math import fsum
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
from msgspec import Struct

from effortgate.tracking.sessions.counted import counted_threads
from effortgate.tracking.sessions.prices import cost_of
from effortgate.tracking.sessions.record import Record, Thread, Usage
from effortgate.tracking.sessions.settings import Settings

QUARTER_SECONDS = 900
"""Every time zone's midnight falls on a multiple of this."""
_TOKENS = ("input", "output", "cache_read", "cache_write")


class Quarter(Struct, array_like=True, gc=False):
    """What a session spent on one branch in one quarter of an hour. Its quarters add up to its tokens and its cost."""

    at: int
    """The Unix time of the last call."""
    usd: float = 0.0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    branch: str | None = None
    """None for the session's own, which is its last."""


encode_timeline = msgspec.msgpack.Encoder().encode
decode_timeline = msgspec.msgpack.Decoder(list[Quarter]).decode


def timeline_of(record: Record, session: Mapping[str, Any], settings: Settings) -> list[Quarter]:
    """In order of time. It is empty where all is known, or must be taken, to have been spent as the session ended.

    A client's bill or a stated cost may differ from what the calls add up to, and does not say when. The difference is
    shared among the calls that it covers.
    """
    threads = [thread for thread in counted_threads(record) if thread.metered]
    spent = [(thread, part) for thread in threads for part in thread.usage if not part.is_empty]
    last_call = max((part.at for _, part in spent if part.at is not None), default=None)
    if last_call is None:
        return []

    branches = _branches(threads)
    quarters: dict[tuple[int, str | None], Quarter] = {}
    unpriced: Counter[tuple[int, str | None]] = Counter()
    """The tokens that have no price."""
    for thread, part in spent:
        at = part.at if part.at is not None else _seconds(thread.ended_at) or last_call
        branch = branches[max(0, bisect(branches, at, key=itemgetter(0)) - 1)][1] if branches else None
        key = at // QUARTER_SECONDS, None if branch == session["branch"] else branch
        _add(quarters.setdefault(key, Quarter(at, branch=key[1])), part, at)
        if cost := cost_of(part, session["ended_at"], settings):
            quarters[key].usd += cost.usd
        else:
            unpriced[key] += _size(part)
    if session["ended_at"] and quarters.keys() == {(session["ended_at"].timestamp() // QUARTER_SECONDS, None)}:
        return []

    timeline = sorted(quarters.values(), key=attrgetter("at"))
    covered = _billed(timeline, threads) or timeline
    _share_tokens(session, timeline, covered)
    if session["cost_usd"] is not None:
        _share_cost(session["cost_usd"], timeline, covered, {quarters[key].at: size for key, size in unpriced.items()})
    return timeline


def _branches(threads: Sequence[Thread]) -> list[tuple[int, str]]:
    """Each branch that the main conversation was on, after the time from which it was. Subagents follow it."""
    branches = []
    for thread in threads:
        if thread.main and thread.branch:
            branches += thread.branches or [(_seconds(thread.started_at) or 0, thread.branch)]
    return sorted(branches)


def _add(quarter: Quarter, part: Usage, at: int) -> None:
    quarter.at = max(quarter.at, at)
    quarter.input += part.input
    quarter.output += part.output
    quarter.cache_read += part.cache_read
    quarter.cache_write += part.cache_write


def _size(spent: Usage | Quarter) -> int:
    return spent.input + spent.output + spent.cache_read + spent.cache_write


def _seconds(time: str | None) -> int | None:
    return int(datetime.fromisoformat(time).timestamp()) if time else None


def _billed(timeline: list[Quarter], threads: Sequence[Thread]) -> list[Quarter]:
    """The quarters that the client's own bill covers, if it gave one."""
    until = max((_seconds(thread.billed_until) or 0 for thread in threads), default=0)
    return [quarter for quarter in timeline if quarter.at // QUARTER_SECONDS <= until // QUARTER_SECONDS]


def _share_tokens(session: Mapping[str, Any], timeline: list[Quarter], covered: list[Quarter]) -> None:
    sizes = [_size(quarter) or 1 for quarter in covered]
    for kind in _TOKENS:
        left = session[f"{kind}_tokens"] - sum([getattr(quarter, kind) for quarter in timeline])
        size_left = sum(sizes)
        for quarter, size in zip(covered, sizes, strict=True) if left else ():
            share = left * size // size_left
            setattr(quarter, kind, getattr(quarter, kind) + share)
            left, size_left = left - share, size_left - size


def _share_cost(total: float, timeline: list[Quarter], covered: list[Quarter], unpriced: Mapping[int, int]) -> None:
    """What is missing goes by their tokens to the calls that have no price, or else to all by their cost."""
    missing = total - fsum(quarter.usd for quarter in timeline)
    if missing + fsum(quarter.usd for quarter in covered) < 0:  # a stated cost, below that of the calls after the bill
        covered = timeline
    weights: Sequence[float] = [unpriced.get(quarter.at, 0) for quarter in covered]
    if missing < 0 or not any(weights):
        weights = [quarter.usd for quarter in covered]
    if not any(weights):
        weights = [_size(quarter) or 1 for quarter in covered]
    whole = fsum(weights)
    for quarter, weight in zip(covered, weights, strict=True):
        quarter.usd = max(0.0, quarter.usd + missing * weight / whole)
