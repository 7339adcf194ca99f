"""The threads of a trial's session, built so that its trajectory and its client's log are never added together.

The trajectory's totals become the session's bill. A bill stands in for the calls that it covers, so the log adds only
what the totals lack, whichever of the two is imported first.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from effortgate.tracking.basics.json_lines import first_object
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.formats.harbor.calls import Spending
from effortgate.tracking.formats.harbor.trajectory import Chain
from effortgate.tracking.harnesses.registry import known_harnesses
from effortgate.tracking.harnesses.threads import Bill, Call, ThreadLog, call_key
from effortgate.tracking.sessions.derive import ATTRIBUTION_PERCENT
from effortgate.tracking.sessions.record import SessionKey

MAIN = "main"
_TOTALS = "totals"


def read_client_log(path: Path) -> Iterator[ThreadLog | Notice]:
    """Nothing for a file that is no transcript, such as a client's history of prompts."""
    harnesses = known_harnesses()
    if row := first_object(path, lambda row: any(harness.recognises(row) for harness in harnesses)):
        yield from next(harness for harness in harnesses if harness.recognises(row)).read(path)


def thread_of_steps(key: SessionKey, prefix: str, chain: Chain, spending: Spending, may_have_log: bool) -> ThreadLog:
    """A trajectory's steps. Where the client's own log may tell of the same calls, they only name the arm."""
    thread = ThreadLog(*key, f"{prefix}{MAIN}")
    for part in chain.parts:
        for step in part.steps:
            if step.timestamp and not step.is_copied_context:
                thread.saw(parse_time(step.timestamp, "timestamp"))
    if may_have_log:
        thread.calls = _arms_without_tokens(spending.calls, f"{key.session_id}/{thread.name}")
    else:
        thread.calls = spending.calls
    thread.metered = not may_have_log and spending.calls_fit_total and bool(spending.total)
    return thread


def threads_of_totals(key: SessionKey, spending_by_prefix: Mapping[str, Spending]) -> Iterator[ThreadLog]:
    """The session's bill, over all of the trial's steps."""
    total = [part for spending in spending_by_prefix.values() for part in spending.total]
    if any(part.prompt_size or part.output for part in total):
        yield ThreadLog(*key, _TOTALS, main=False, bills=[Bill(None, None, total)])


def emptied_totals(key: SessionKey, prefix: str) -> ThreadLog:
    """Takes the place of the totals that version 0.1.0 stored for one step of a trial."""
    return ThreadLog(*key, f"{prefix}{_TOTALS}", main=False, metered=False)


def _arms_without_tokens(calls: list[Call], thread_id: str) -> list[Call]:
    """A call for each model and effort that did a real share of the work. Having no output, it yields to any log."""
    own_calls = [call for call in calls if not call.aside]
    has_output = any(call.output for call in own_calls)
    work: Counter[tuple[str | None, str | None]] = Counter()
    for call in own_calls:
        work[call.model, call.effort] += call.output if has_output else 1
    least = work.total() * (100 - ATTRIBUTION_PERCENT) / 100
    return [Call(*arm, key=call_key(f"{thread_id}/{arm}")) for arm, amount in work.items() if amount > least]
