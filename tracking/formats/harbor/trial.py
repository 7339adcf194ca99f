"""A Harbor trial as one session, from whichever of its result, its trajectory and its harness's log are there.

The trajectory and the log are never added together. The trajectory's totals become the session's bill, which stands in
for the calls that it covers, so the log adds only what the totals lack, whichever of the two is imported first.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.formats.findings import Finding, Options, Reader, Source, Statement
from effortgate.tracking.formats.harbor import layout
from effortgate.tracking.formats.harbor.contents import TrialFiles, load_trial
from effortgate.tracking.formats.harbor.result import Spent, TrialResult, cause_of_crash, end_of_output
from effortgate.tracking.formats.harbor.trajectory import CallsAndTotal, Chain, calls_and_total
from effortgate.tracking.harnesses.endings import Ending
from effortgate.tracking.harnesses.registry import canonical_harness, harness_named
from effortgate.tracking.harnesses.threads import Bill, Call, ThreadLog, call_key
from effortgate.tracking.ledger.billing import summarise
from effortgate.tracking.sessions.derive import ATTRIBUTION_PERCENT
from effortgate.tracking.sessions.record import SessionKey

_MAIN = "main"
_TOTALS = "totals"


def recognises(document: dict[str, Any]) -> bool:
    return layout.is_trajectory(document) or layout.is_trial_result(document)


def read(path: Path, options: Options) -> Iterator[Finding]:
    """The whole trial that a file belongs to."""
    contents = load_trial(path)
    yield from (Source(str(source)) for source in contents.sources)
    yield from contents.notices
    if not (contents.result or contents.chains or contents.logs):
        return
    key, *other_keys = _keys_of(contents)
    ending = _ending_of(contents)
    if contents.result and contents.result.regraded and not contents.result.rewards:
        ending = None  # a regrade that failed says nothing of the work
    spending = {prefix: calls_and_total(chain) for prefix, chain in _without_resumed(contents.chains).items()}
    spent = contents.result.spent if contents.result else Spent()
    totals = _totals_in(spending)
    _drop_underestimates(spent, totals, contents.logs)

    yield from _trajectory_threads(contents, key, spending, ending)
    for log in contents.logs:
        if log.name == _MAIN and SessionKey(log.harness, log.session_id) != key:
            log.name = log.session_id  # a session has one thread of each name
        yield log
    fields: dict[str, Any] = {}
    if contents.result:
        fields, notices = _stated_in(contents.result, ending)
        fields |= _stated_spending(spent, totals)
        yield from notices
    if not _has_tokens(totals) and (cost := _cost_of(totals)):  # an agent that reports nothing else
        fields["cost_usd"] = cost
    if contents.result and contents.result.regraded:
        yield _regrade(key, fields, contents.result)
    else:
        yield Statement(*key, fields)
    # An import of fewer of its files may have stored it under any of these.
    for other in other_keys:
        yield Statement(*key, {}, replaces=other)


def _regrade(key: SessionKey, fields: dict[str, Any], result: TrialResult) -> Statement:
    """Only its grade is news, and only if its verifier gave one. The rest is the original's, whose own result wins."""
    grade = {name: fields.pop(name, None) for name in ("reward_check", "status")}
    for name in ("started_at", "ended_at"):  # those of the grading
        fields.pop(name, None)
    graded_at = result.finished_at or result.started_at
    return Statement(
        *key,
        fields,
        regrade=grade | {"status": grade["status"] or "completed"} if result.rewards else {},
        regraded_at=int(parse_time(graded_at, "finished_at").timestamp() * 1e6) if graded_at else None,
    )


def _keys_of(contents: TrialFiles) -> list[SessionKey]:
    """Every identity that the trial's files give it. The first is the session's."""
    chain = next(iter(contents.chains.values()), None)
    result = contents.result
    logs = sorted(contents.logs, key=lambda log: (not log.main, log.started is None, log.started))
    results_harness = canonical_harness((result.agent_name if result else None) or UNKNOWN)
    harness = results_harness
    if chain:
        harness = canonical_harness(chain.agent_name)
    elif logs:
        harness = logs[0].harness

    keys = []
    if contents.has_steps:  # it has one reward, and until it ends only its folder names it
        original = result.regraded.path if result and result.regraded else None
        folders = [PurePosixPath(original.replace("\\", "/")).name] if original else []
        keys += [
            SessionKey(name, folder)
            for folder in (*folders, contents.folder.name)
            for name in (harness, results_harness)
        ]
    elif chain and chain.session_id:
        keys.append(SessionKey(harness, chain.session_id))
    keys += [SessionKey(log.harness, log.session_id) for log in logs]
    if result and result.identity:
        keys += [SessionKey(name, result.identity) for name in (harness, results_harness)]
    if result and result.regraded and result.id:
        keys += [SessionKey(name, result.id) for name in (harness, results_harness)]
    if chain and not chain.session_id and not contents.has_steps:
        keys.append(SessionKey(harness, chain.id_from_content()))
    if not keys:
        raise InputError("is a trial result without an id, a trial_name or a trajectory")
    return list(dict.fromkeys(SessionKey(key.harness, values.text(key.session_id, "session_id")) for key in keys))


def _without_resumed(chains: dict[str, Chain]) -> dict[str, Chain]:
    """A step that resumes the session of an earlier one repeats its calls, so only the longest of them counts."""
    longest: dict[str, str] = {}
    for prefix in sorted(chains, key=lambda prefix: sum(len(part.steps) for part in chains[prefix].parts)):
        longest[chains[prefix].session_id or prefix] = prefix
    return {prefix: chain for prefix, chain in chains.items() if prefix in longest.values()}


def _drop_underestimates(spent: Spent, totals: list[Call], logs: list[ThreadLog]) -> None:
    """Leave the tokens to be priced from the harness's log, where that shows Harbor's cost to be too low."""
    if _is_underestimate(_cost_of(totals), logs):
        for total in totals:
            total.reported_cost = None
    if _is_underestimate(spent.cost_usd, logs):
        spent.cost_usd = None


def _is_underestimate(cost: float | None, logs: list[ThreadLog]) -> bool:
    """Whether the logs show a surcharge (a faster tier, one-hour caches, searches), and cost more at list prices.

    Where a harness states no bill, Harbor estimates one from standard rates, and misses what only the log shows.
    """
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


def _trajectory_threads(
    contents: TrialFiles, key: SessionKey, spending: dict[str, CallsAndTotal], ending: Ending | None
) -> Iterator[Finding]:
    may_have_log = bool(contents.logs) or harness_named(key.harness).has_transcripts
    for prefix, chain in contents.chains.items():
        if prefix in spending:
            thread = _thread_of_steps(key, prefix, chain, spending[prefix], may_have_log)
            thread.failure = ending.failure if ending else None
            if any(log.main and log.calls for log in contents.logs):
                thread.calls = []  # the log names the arm
            yield thread
        if prefix:  # in place of the totals that version 0.1.0 stored for each step, here or on another machine
            yield ThreadLog(*key, f"{prefix}{_TOTALS}", main=False, metered=False)
    totals = _totals_in(spending)
    if _has_tokens(totals):
        yield ThreadLog(*key, _TOTALS, main=False, bills=[Bill(None, None, totals)])


def _thread_of_steps(
    key: SessionKey, prefix: str, chain: Chain, spending: CallsAndTotal, may_have_log: bool
) -> ThreadLog:
    """A trajectory's steps. Where the harness's own log may tell of the same calls, they only name the arm."""
    thread = ThreadLog(*key, f"{prefix}{_MAIN}")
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


def _arms_without_tokens(calls: list[Call], thread_id: str) -> list[Call]:
    """A call for each model and effort that did a real share of the work. Having no output, it yields to any log."""
    own_calls = [call for call in calls if not call.aside]
    has_output = any(call.output for call in own_calls)
    work: Counter[tuple[str | None, str | None]] = Counter()
    for call in own_calls:
        work[call.model, call.effort] += call.output if has_output else 1
    least = work.total() * (100 - ATTRIBUTION_PERCENT) / 100
    return [Call(*arm, key=call_key(f"{thread_id}/{arm}")) for arm, amount in work.items() if amount > least]


def _ending_of(contents: TrialFiles) -> Ending | None:
    """How the result says that the trial ended. Of a mere crash, the harness's log or its output may know the cause."""
    result = contents.result
    if result is None:
        return None
    cause = None
    if result.has_crashed:
        cause = next((log.ending for log in contents.logs if log.main and log.failure), None)
        for folder in layout.agent_folders(contents.folder):
            cause = cause or cause_of_crash(end_of_output(folder / f"{result.agent_name}.txt"))
    return result.ending(cause)


def _stated_in(result: TrialResult, ending: Ending | None) -> tuple[dict[str, Any], list[Notice]]:
    """The result's fields, each checked on its own, so that one bad value does not cost the trial its reward."""
    reward = result.reward(ending)
    notices = []
    if result.rewards and reward is None:
        notices.append(Notice(f"the trial has several rewards and none is named 'reward': {', '.join(result.rewards)}"))
    groups: list[tuple[dict[str, object], dict[str, object]]] = [
        ({"model": result.model}, {}),
        ({"selected_effort": result.asked_effort}, {}),
        ({"reward_check": reward}, {}),
        ({"status": ending.status if ending else None}, {}),
        ({"started_at": result.working_time.started_at, "ended_at": result.working_time.finished_at}, {}),
    ]
    if result.task_name:
        groups.append(({}, {"task": result.task_name}))
    if result.source:
        groups.append(({}, {"dataset": result.source}))
    stated: dict[str, Any] = {}
    for fields, tags in groups:
        try:
            stated |= values.checked(fields, tags)
        except InputError as error:
            notices.append(Notice(f"in the trial's {layout.RESULT}: {error.reason}"))
    return stated, notices


def _stated_spending(spent: Spent, totals: list[Call]) -> dict[str, Any]:
    """The result's own figures, where the trajectory lacks them. A harness's log overrules its tokens in turn."""
    fields: dict[str, object] = {}
    if not _has_tokens(totals):
        if spent.prompt_tokens is not None:
            fields["input_tokens"] = max(0, spent.prompt_tokens - (spent.cached_tokens or 0))
        fields |= {"cache_read_tokens": spent.cached_tokens, "output_tokens": spent.output_tokens}
    has_no_price = spent.cost_usd == 0 and (spent.output_tokens or totals)
    if not has_no_price and (not totals or any(total.reported_cost is None for total in totals)):
        fields["cost_usd"] = spent.cost_usd
    return values.checked(fields)


def _totals_in(spending: dict[str, CallsAndTotal]) -> list[Call]:
    """Over all of the trial's steps."""
    return [total for step in spending.values() for total in step.total]


def _has_tokens(totals: list[Call]) -> bool:
    return any(total.prompt_size or total.output for total in totals)


def _cost_of(totals: list[Call]) -> float:
    return sum(total.reported_cost or 0.0 for total in totals)


READER = Reader(recognises, read)
