"""Codex's OpenTelemetry traces. Few have a turn, whose span names the session and counts its tokens, but no cost."""

from collections import defaultdict
from collections.abc import Sequence

from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.harnesses.endings import COMPLETED
from effortgate.tracking.harnesses.spans import Span
from effortgate.tracking.harnesses.threads import TRACES, Call, ThreadLog, call_key

_TURN = "session_task.turn"
_OF_A_TURN = [
    f"codex.turn.token_usage.{kind}_tokens" for kind in ("input", "output", "cached_input", "cache_write_input")
]
_OF_A_REQUEST = [f"gen_ai.usage.{kind}_tokens" for kind in ("input", "output", "cache_read.input", "cache_write.input")]


def read(harness: str, spans: Sequence[Span]) -> ThreadLog | None:
    """A subagent's turns are in the trace of the turn that started it."""
    turns = sorted((span for span in spans if span.name == _TURN), key=lambda span: span.started)
    first = next((turn for turn in turns if not _is_subagents(turn)), None)
    session_id = first.text("thread.id") if first else None
    if session_id is None:
        return None
    log = ThreadLog(harness, session_id, TRACES, shared_calls=True, status=COMPLETED.status)
    log.project = next(filter(None, (span.text("cwd") for span in spans)), None)
    requests = _requests_by_turn(spans)
    log.summed = not requests
    for turn in turns:
        log.saw(turn.started)
        log.saw(turn.ended)
        aside = turn.text("thread.id") != session_id
        left = [turn.count(name) for name in _OF_A_TURN]
        for request in requests.get(turn.span_id, ()):  # one by one, as a long prompt costs more a token
            counts = [request.count(name) for name in _OF_A_REQUEST]
            log.calls.append(_call(turn, request, counts, aside))
            left = [max(0, total - count) for total, count in zip(left, counts, strict=True)]
        log.calls.append(_call(turn, turn, left, aside))
    return log


def _is_subagents(turn: Span) -> bool:
    return any((event.attributes or {}).get("child_thread_id") == turn.text("thread.id") for event in turn.events)


def _requests_by_turn(spans: Sequence[Span]) -> dict[str, list[Span]]:
    by_id = {span.span_id: span for span in spans}
    requests = defaultdict(list)
    for request in spans:
        if request.name == "handle_responses" and _OF_A_REQUEST[0] in request.attributes:
            above: Span | None = request
            for _ in spans:  # no path is longer, unless it is a loop
                above = by_id.get(above.parent_span_id or "") if above else None
                if above is None or above.name == _TURN:
                    break
            if above:
                requests[above.span_id].append(request)
    return requests


def _call(turn: Span, span: Span, counts: Sequence[int], aside: bool) -> Call:
    prompt, output, read, written = counts
    return Call(
        model=turn.text("model"),
        effort=canonical_effort(turn.text("codex.turn.reasoning_effort")),
        input=max(0, prompt - read - written),
        output=output,
        cache_read=read,
        cache_write=written,
        key=call_key(f"span {turn.text('thread.id')} {span.span_id}"),
        at=span.ended,
        aside=aside,
    )
