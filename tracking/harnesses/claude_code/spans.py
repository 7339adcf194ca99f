"""Claude Code's OpenTelemetry traces: one for each prompt, with a span for each request that states its exact cost."""

from collections.abc import Sequence

from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.harnesses import endings
from effortgate.tracking.harnesses.endings import Ending
from effortgate.tracking.harnesses.spans import Span
from effortgate.tracking.harnesses.threads import TRACES, Call, ThreadLog, call_key

_REQUEST = "claude_code.llm_request"
_MAIN_SOURCES = ("sdk", "repl_main_thread")
"""Any other request is a subagent's, or is made beside the work, as for a title or a compaction."""


def read(harness: str, spans: Sequence[Span]) -> ThreadLog | None:
    requests = sorted((span for span in spans if span.name == _REQUEST), key=lambda span: span.ended)
    session_id = next(filter(None, (span.text("session.id") for span in requests)), None)
    if session_id is None:
        return None
    log = ThreadLog(harness, session_id, TRACES, calls=list(map(_call, requests)), shared_calls=True)
    if own := [span for span, call in zip(requests, log.calls, strict=True) if not call.aside]:
        for span in spans:
            log.saw(span.started)
            log.saw(span.ended)
        log.end_with(_ending(own[-1]))
    return log


def _call(span: Span) -> Call:
    written = span.count("cache_creation_tokens")
    source = span.text("query_source_safe") or span.text("query_source")
    return Call(
        model=span.text("gen_ai.response.model") or span.text("model"),
        effort=canonical_effort(span.text("effort")),
        input=span.count("input_tokens"),
        output=span.count("output_tokens"),
        cache_read=span.count("cache_read_tokens"),
        cache_write=written,
        cache_write_1h=written if span.text("cache_ttl") == "1h" else 0,
        reported_cost=span.number("cost_usd"),
        key=call_key(f"span {span.text('session.id')} {span.span_id}"),
        at=span.ended,
        variant="speed=fast" if span.text("speed") == "fast" else None,
        aside=bool(span.text("agent_id")) or not (source is None or source.startswith(_MAIN_SOURCES)),
    )


def _ending(request: Span) -> Ending:
    if request.get("success") not in (False, "false"):
        stops = {"refusal": endings.REFUSAL, "max_tokens": endings.OUTPUT_LIMIT}
        return stops.get(request.text("stop_reason") or "", endings.COMPLETED)
    status, message = request.count("status_code"), request.text("error") or ""
    if status == 429:
        return endings.quota_in(message) or endings.RATE_LIMIT
    if status in (401, 403):
        return endings.LOGIN
    if not status and "abort" in f"{message} {request.text('error_class')}".lower():
        return endings.INTERRUPTED
    return endings.own_failure_in(message) or endings.quota_in(message) or endings.PROVIDER
