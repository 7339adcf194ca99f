"""Where a client states no bill, Harbor estimates one from standard rates, and misses what only the log shows."""

from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.ledger.billing import summarise


def is_underestimate(cost: float | None, logs: list[ThreadLog]) -> bool:
    """Whether the logs show a surcharge (a faster tier, one-hour caches, searches), and cost more at list prices."""
    calls = [call for log in logs for call in log.calls]
    if not cost or not any(call.variant or call.cache_write_1h or call.searches for call in calls):
        return False
    listed = 0.0
    for log in logs:
        relatives = [other for other in logs if other is not log and (log.shared_calls or other.name == log.parent)]
        for usage in summarise(log, relatives).usage:
            if usage.list_cost is None and not usage.is_empty:
                return False  # an estimate is better than no price at all
            listed += usage.list_cost or 0.0
    return round(listed, 6) > round(cost, 6)
