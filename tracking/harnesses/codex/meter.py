"""From Codex's usage rows to calls, each counted once.

A call may have a `token_usage_record`, a `token_count` event, or the one and then the other.
"""

from collections import Counter
from datetime import datetime

from effortgate.tracking.harnesses.codex.rows import Counts, Info, Payload, Tokens, text_at
from effortgate.tracking.harnesses.threads import Call, call_key

_STANDARD_TIERS = (None, "default", "auto", "standard")


class Meter:
    def __init__(self) -> None:
        self.model: str | None = None
        self.effort: str | None = None
        self.service_tier: str | None = None
        self.calls: list[Call] = []
        self.searches = 0
        """Web searches since the last call was counted."""
        self._total: Counts = (0, 0, 0, 0)
        self._times_at_total: Counter[Counts] = Counter()
        self._response_ids: set[str] = set()
        self._only_recorded: dict[Counts, Call] = {}
        self._only_counted: Counts | None = None

    def take_event(self, info: Info, at: datetime | None) -> None:
        running = info.total_token_usage or info.last_token_usage
        if running is None or running.counts == self._total:
            return
        before, total = self._total, running.counts
        self._total = total
        if info.last_token_usage:
            used = info.last_token_usage.counts
        elif all(now >= then for now, then in zip(total, before, strict=True)):
            used = total[0] - before[0], total[1] - before[1], total[2] - before[2], total[3] - before[3]
        else:  # the total started again
            used = total
        self._times_at_total[total] += 1
        # A fork may replay only the events, so it is their totals that identify a call.
        identity = f"{total} {self._times_at_total[total]}"
        if recorded := self._only_recorded.pop(used, None):
            recorded.key = call_key(identity)
        else:
            self._only_counted = used
            self.add_call(used, identity, at)

    def take_record(self, payload: Payload, usage: Tokens, at: datetime | None) -> None:
        identity = text_at(payload.response_id) or f"{usage.counts} {len(self._response_ids)}"
        if identity in self._response_ids:
            return
        self._response_ids.add(identity)
        already_counted, self._only_counted = self._only_counted == usage.counts, None
        if not already_counted:
            call = self._only_recorded[usage.counts] = self.add_call(usage.counts, identity, at)
            call.model = call.model or text_at(payload.model)

    def add_call(self, counts: Counts, identity: str, at: datetime | None) -> Call:
        prompt, read, written, output = counts
        fresh = max(0, prompt - read - written)
        call = Call(self.model, self.effort, fresh, output, read, written, key=call_key(identity), at=at)
        if self.service_tier not in _STANDARD_TIERS:
            call.variant = f"service_tier={self.service_tier}"
        call.searches, self.searches = self.searches, 0
        self.calls.append(call)
        return call
