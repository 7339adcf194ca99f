"""A Harbor trial as one session, from whichever of its result, its trajectory and its client's log are there."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Finding, Options, Reader, Source, Statement
from effortgate.tracking.formats.harbor import failures, layout, threads
from effortgate.tracking.formats.harbor.calls import Spending, spending_in
from effortgate.tracking.formats.harbor.contents import Contents, contents_of
from effortgate.tracking.formats.harbor.result import Spent, TrialResult
from effortgate.tracking.formats.harbor.surcharges import is_underestimate
from effortgate.tracking.formats.harbor.trajectory import Chain
from effortgate.tracking.harnesses.registry import canonical_harness, harness_named
from effortgate.tracking.harnesses.threads import Ending, ThreadLog
from effortgate.tracking.sessions.record import SessionKey


def recognises(document: dict[str, Any]) -> bool:
    return layout.is_trajectory(document) or layout.is_trial_result(document)


def read(path: Path, options: Options) -> Iterator[Finding]:
    """The whole trial that a file belongs to."""
    contents = contents_of(path)
    yield from (Source(str(source)) for source in contents.sources)
    yield from contents.notices
    if not (contents.result or contents.chains or contents.logs):
        return
    key, *other_keys = _keys_of(contents)
    ending = _ending_of(contents)
    spending = {prefix: spending_in(chain) for prefix, chain in _without_resumed(contents.chains).items()}
    spent = contents.result.spent if contents.result else Spent()
    _drop_underestimates(spent, list(spending.values()), contents.logs)

    yield from _trajectory_threads(contents, key, spending, ending)
    for log in contents.logs:
        if log.name == threads.MAIN and SessionKey(log.harness, log.session_id) != key:
            log.name = log.session_id  # a session has one thread of each name
        yield log
    fields: dict[str, Any] = {}
    if contents.result:
        fields, notices = _stated_in(contents.result, ending)
        fields |= _stated_spending(spent, list(spending.values()))
        yield from notices
    if cost := _cost_without_tokens(list(spending.values())):
        fields["cost_usd"] = cost
    yield Statement(*key, fields)
    # An import of fewer of its files may have stored it under any of these.
    for other in other_keys:
        yield Statement(*key, {}, replaces=other)


def _keys_of(contents: Contents) -> list[SessionKey]:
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
        keys += [SessionKey(name, contents.folder.name) for name in (harness, results_harness)]
    elif chain and chain.session_id:
        keys.append(SessionKey(harness, chain.session_id))
    keys += [SessionKey(log.harness, log.session_id) for log in logs]
    if result and result.identity:
        keys += [SessionKey(name, result.identity) for name in (harness, results_harness)]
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


def _drop_underestimates(spent: Spent, in_trajectories: list[Spending], logs: list[ThreadLog]) -> None:
    """Leave the tokens to be priced from the client's log, where that shows Harbor's cost to be too low."""
    totals = [total for spending in in_trajectories for total in spending.total]
    if is_underestimate(sum(total.reported_cost or 0.0 for total in totals), logs):
        for total in totals:
            total.reported_cost = None
    if is_underestimate(spent.cost_usd, logs):
        spent.cost_usd = None


def _trajectory_threads(
    contents: Contents, key: SessionKey, spending: dict[str, Spending], ending: Ending | None
) -> Iterator[Finding]:
    may_have_log = bool(contents.logs) or harness_named(key.harness).has_transcripts
    for prefix, chain in contents.chains.items():
        if prefix in spending:
            thread = threads.thread_of_steps(key, prefix, chain, spending[prefix], may_have_log)
            thread.failure = ending.failure if ending else None
            if any(log.main and log.calls for log in contents.logs):
                thread.calls = []  # the log names the arm
            yield thread
        if prefix:
            yield threads.emptied_totals(key, prefix)
    yield from threads.threads_of_totals(key, spending)


def _ending_of(contents: Contents) -> Ending | None:
    """How the result says that the trial ended. Of a mere crash, the client's log or its output may know the cause."""
    result = contents.result
    if result is None:
        return None
    cause = None
    if result.has_crashed:
        cause = next((log.ending for log in contents.logs if log.main and log.failure), None)
        for folder in layout.agent_folders(contents.folder):
            cause = cause or failures.cause_of_crash(failures.end_of_output(folder / f"{result.agent_name}.txt"))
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


def _stated_spending(spent: Spent, in_trajectories: list[Spending]) -> dict[str, Any]:
    """The result's own figures, where the trajectory lacks them. A client's log overrules its tokens in turn."""
    totals = [total for spending in in_trajectories for total in spending.total]
    fields: dict[str, object] = {}
    if not any(total.prompt_size or total.output for total in totals):
        if spent.prompt_tokens is not None:
            fields["input_tokens"] = max(0, spent.prompt_tokens - (spent.cached_tokens or 0))
        fields |= {"cache_read_tokens": spent.cached_tokens, "output_tokens": spent.output_tokens}
    has_no_price = spent.cost_usd == 0 and (spent.output_tokens or totals)
    if not has_no_price and (not totals or any(total.reported_cost is None for total in totals)):
        fields["cost_usd"] = spent.cost_usd
    return values.checked(fields)


def _cost_without_tokens(in_trajectories: list[Spending]) -> float | None:
    """The cost of an agent that reports nothing else."""
    totals = [total for spending in in_trajectories for total in spending.total]
    if any(total.prompt_size or total.output for total in totals):
        return None
    return sum(total.reported_cost or 0.0 for total in totals)


READER = Reader(recognises, read)
