"""From Claude Code's rows to calls, each counted once, and to its own bill."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

from effortgate.tracking.basics.names import canonical_effort, canonical_model
from effortgate.tracking.harnesses.claude_code.rows import Iteration, Level, Message, Row, Tokens, Usage
from effortgate.tracking.harnesses.threads import Bill, Call, call_key, call_keys

_BILLED_BESIDE_THE_REPLY = ("advisor_message", "compaction")
"""The iterations that a reply's own counts leave out."""
_SHORTEST_UNIQUE_ID = 16
_IN_THE_US = "inference_geo=us"
_NO_USAGE = Usage()
_canonical_effort = lru_cache(maxsize=64)(canonical_effort)


class Replies:
    """One thread's replies. A reply is several rows with one id, but a gateway may give every reply the same."""

    def __init__(self, thread_name: str) -> None:
        self._thread_name = thread_name
        self._calls: dict[str, list[Call]] = {}
        self._beside: dict[tuple[str, int, int], Call] = {}
        """By the reply's id, its number among those of that id, and the iteration's."""
        self._last_row: dict[str, tuple[Usage, int, int]] = {}
        self.prompts = 0
        self.tool_results = 0

    def take(self, row: Row, message: Message) -> None:
        usage = message.usage or _NO_USAGE
        identity = message.id or f"{self._thread_name} {len(self._calls)}"
        last_row = self._last_row.get(identity)
        this_row = self._last_row[identity] = usage, self.prompts, self.tool_results
        if last_row == this_row and (self._calls[identity][-1].effort or not (row.effort or message.effort)):
            return  # most rows only repeat the counts of the one before
        effort = row.effort if row.effort is not None else message.effort
        effort = _canonical_effort(effort.level if type(effort) is Level else effort)
        call = _call(message.model, effort, usage, row.timestamp)
        if usage.speed and usage.speed != "standard":
            call.variant = f"speed={usage.speed}"
        elif usage.service_tier == "batch":
            call.variant = "processing=batch"
        if usage.inference_geo == "us":
            call.variant = f"{call.variant},{_IN_THE_US}" if call.variant else _IN_THE_US
        if usage.server_tool_use:
            call.searches = usage.server_tool_use.web_search_requests or 0

        if last_row is None:
            call.key_may_repeat = len(identity) < _SHORTEST_UNIQUE_ID
            self._calls[identity] = [call]
        elif self._is_another_reply(identity, call, last_row):
            self._calls[identity].append(call)
        else:
            self._calls[identity][-1].keep_greatest(call)
        if usage.iterations:
            self._take_iterations(identity, usage.iterations, usage.inference_geo)

    def _take_iterations(self, identity: str, iterations: list[Iteration], region: str | None) -> None:
        same_id = self._calls[identity]
        for index, iteration in enumerate(iterations):
            if iteration.type in _BILLED_BESIDE_THE_REPLY:
                beside = _call(iteration.model or same_id[-1].model, None, iteration, same_id[-1].at)
                beside.aside, beside.key_may_repeat = True, same_id[-1].key_may_repeat
                beside.variant = _IN_THE_US if region == "us" else None
                self._beside.setdefault((identity, len(same_id) - 1, index), beside).keep_greatest(beside)

    def _is_another_reply(self, identity: str, call: Call, last_row: tuple[Usage, int, int]) -> bool:
        """For a row whose id was seen before."""
        _, prompts_then, tool_results_then = last_row
        earlier = self._calls[identity][-1]
        if call.at is None or earlier.at is None or call.at <= earlier.at:
            return False
        prompted_since = self.prompts != prompts_then
        if not prompted_since and self.tool_results == tool_results_then:
            return False
        if prompted_since and len(identity) < _SHORTEST_UNIQUE_ID:
            return True
        return 0 < earlier.prompt_size != call.prompt_size > 0

    def calls(self) -> list[Call]:
        """Each with its key. Where an id repeats, the time tells its replies apart, here and in any copy."""
        calls = [call for same_id in self._calls.values() for call in same_id]
        identities: Iterable[str] = self._calls.keys()
        if len(calls) > len(self._calls):
            identities = [
                identity if len(same_id) == 1 else f"{identity} {call.at}"
                for identity, same_id in self._calls.items()
                for call in same_id
            ]
        for call, key in zip(calls, call_keys(identities), strict=True):
            call.key = key
        for (identity, number, index), call in self._beside.items():
            call.key = call_key(f"{self._calls[identity][number].key} {index}")
            calls.append(call)
        return calls


def _call(model: str | None, effort: str | None, tokens: Tokens, at: datetime | None) -> Call:
    written = tokens.cache_creation_input_tokens or 0
    written_for_an_hour = 0
    if (split := tokens.cache_creation) is not None:
        written_for_an_hour = split.ephemeral_1h_input_tokens or 0
        written_in_parts = written_for_an_hour + (split.ephemeral_5m_input_tokens or 0)
        if written_in_parts > written:
            written = written_in_parts
    read = tokens.cache_read_input_tokens or 0
    output = tokens.output_tokens or 0
    return Call(model, effort, tokens.input_tokens or 0, output, read, written, written_for_an_hour, at=at)


def unanswered_call(request: Row) -> Call | None:
    """A request that got no reply spent nothing, but says what was to run."""
    if request.params is None or request.params.model is None:
        return None
    config = request.params.output_config
    effort = canonical_effort(config.effort if config else None)
    identity = f"request {request.id} {request.session_id} {request.timestamp}"
    return Call(request.params.model, effort, key=call_key(identity), at=request.timestamp)


def bill_of(row: Row, total: float, at: datetime | None) -> Bill:
    """From a `cost-state` row."""
    by_model = [
        Call(
            model,
            None,
            used.input_tokens or 0,
            used.output_tokens or 0,
            used.cache_read_input_tokens or 0,
            used.cache_creation_input_tokens or 0,
            reported_cost=used.cost_usd or 0.0,
            searches=used.web_search_requests or 0,
        )
        for model, used in (row.model_usage or {}).items()
    ] or [Call(None, None)]
    others = sum(call.reported_cost or 0.0 for call in by_model[1:])
    by_model[0].reported_cost = max(0.0, total - others)  # the total is what counts, should the parts not add up to it
    if row.has_unknown_model_cost:
        # It then charges some other model's price, and does not say for which model it did so.
        foreign = [call for call in by_model if not (canonical_model(call.model, {}) or "").startswith("claude-")]
        for call in foreign or by_model:
            call.reported_cost = None
    is_a_time = isinstance(row.start_time, int | float) and 0 < row.start_time < 1e13
    return Bill(at, datetime.fromtimestamp(row.start_time / 1000, UTC) if is_a_time else None, by_model)
