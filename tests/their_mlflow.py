"""A user's own MLflow experiment, filled by MLflow itself."""

import os
import uuid

import mlflow
from mlflow.entities import AssessmentSource, Metric, Param, Span
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

import effortgate
from support import SONNET, at

PRIVATE = "a private prompt"
_KINDS = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}


def nanoseconds(minute):
    return int(at(minute).timestamp()) * 10**9


def _pairs(attributes):
    return [KeyValue(key=key, value=AnyValue(**{_KINDS[type(value)]: value})) for key, value in attributes.items()]


class Theirs:
    """MLflow's fluent functions write to it too, once its URI is the tracking URI. effortgate reads it at `uri`."""

    def __init__(self, writing_uri, uri):
        self.uri, self.name = uri, f"evals {uuid.uuid4().hex[:6]}"
        mlflow.set_tracking_uri(writing_uri)
        os.environ.pop("MLFLOW_TRACKING_URI")  # which that sets, and effortgate would mirror to
        self.client = mlflow.MlflowClient(writing_uri)
        self.id = mlflow.set_experiment(self.name).experiment_id

    def compare(self, **options):
        return effortgate.compare(self.uri, mlflow_experiments=self.name, **options)

    def import_(self, **options):
        return effortgate.import_(self.uri, mlflow_experiments=self.name, **options)

    def run(self, params, metrics=(), status="FINISHED", parent=None, **tags):
        run_id = self.client.create_run(self.id, tags=tags | ({"mlflow.parentRunId": parent} if parent else {}))
        run_id = run_id.info.run_id
        logged = [Metric(name, value, 0, 0) for name, value in dict(metrics).items()]
        self.client.log_batch(run_id, logged, [Param(name, str(value)) for name, value in params.items()])
        if status != "RUNNING":
            self.client.set_terminated(run_id, status)
        return run_id

    def turn(self, session, minute=0):
        """A trace as MLflow's plugins for agents make it: with the session, the prompt and the reply."""
        span = mlflow.start_span_no_context(
            "turn", inputs=PRIVATE, metadata={"mlflow.trace.session": session}, start_time_ns=nanoseconds(minute)
        )
        span.end(outputs="a private reply", end_time_ns=nanoseconds(minute + 1))
        return span.trace_id

    def rate(self, trace_id, value, name="quality", source="HUMAN", by="first", session=None):
        metadata = {"mlflow.trace.session": session} if session else None
        given = AssessmentSource(source, by)
        return mlflow.log_feedback(trace_id=trace_id, name=name, value=value, source=given, metadata=metadata)

    def send(self, spans, resource=(), trace=None):
        """One OpenTelemetry trace. A span is its name, its parent's position, its minutes and its attributes."""
        trace = trace or os.urandom(16)
        converted = []
        for position, (name, parent, (start, end), attributes) in enumerate(spans, 1):
            proto = trace_pb2.Span(
                trace_id=trace,
                span_id=trace[:7] + bytes([position]),
                parent_span_id=b"" if parent is None else trace[:7] + bytes([parent + 1]),
                name=name,
                start_time_unix_nano=nanoseconds(start),
                end_time_unix_nano=nanoseconds(end),
                attributes=_pairs(attributes),
            )
            converted.append(Span.from_otel_proto(proto, resource=Resource(attributes=_pairs(dict(resource)))))
        self.client._tracing_client.log_spans(self.id, converted)
        return converted[0].trace_id

    def claude_turn(self, session, minute=0, *requests, resource=(), trace=None):
        """With the attributes that Claude Code 2.1 sends."""
        common = {"session.id": session, "user.id": "0123456789abcdef"}
        usual = {"span.type": "llm_request", "model": SONNET, "effort": "low", "query_source_safe": "sdk"}
        usual |= {"input_tokens": 100, "output_tokens": 10, "cost_usd": 0.25, "success": True}
        times = (minute, minute + 1)
        spans = [("claude_code.interaction", None, times, common)]
        spans += [("claude_code.llm_request", 0, times, common | usual | request) for request in requests or [{}]]
        return self.send(spans, {"service.name": "claude-code", "service.version": "2.1.358", **dict(resource)}, trace)
