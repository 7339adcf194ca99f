"""A mock of the Anthropic Messages API and the OpenAI Responses API, on loopback.

A prompt that says `CASE:fix` is answered from the script named `fix`, one step for each request. The last step
repeats. Any other request, such as one for a title, gets a plain reply under the script name `side`.
"""

import json
import re
import select
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


class Tokens(NamedTuple):
    """What one reply is billed for. `input` leaves out what the cache read and wrote."""

    input: int = 1000
    output: int = 200
    cache_read: int = 3000
    cache_write: int = 500


@dataclass(frozen=True)
class Step:
    """How to answer one request."""

    text: str = "Done."
    tool: tuple | None = None  # (name, input): call this tool in place of the text
    tokens: Tokens = field(default_factory=Tokens)
    more_usage: dict = field(default_factory=dict)  # further keys of Anthropic's `usage`
    stop: str | None = None  # Anthropic's `stop_reason`
    status: int = 200
    error: dict | None = None  # with status 200, the Responses API fails inside the stream
    wait_for: threading.Event | threading.Barrier | None = None  # hold the reply until then
    seconds: float = 0  # the time that the reply takes; a client that hangs up meanwhile gets none, and no bill


@dataclass
class Request:
    """What the mock saw. `tokens` stays None for a request that was not billed."""

    script: str
    model: str
    effort: str | None
    status: int
    body: dict = field(repr=False)
    tokens: Tokens | None = None


def anthropic_reply(body, step):
    """One message, or its events if the request asks for a stream."""
    if step.tool:
        name, given = step.tool
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": given}
        empty_block = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
    else:
        block = {"type": "text", "text": step.text}
        empty_block = block | {"text": ""}
        delta = {"type": "text_delta", "text": step.text}
    usage = {
        "input_tokens": step.tokens.input,
        "output_tokens": step.tokens.output,
        "cache_read_input_tokens": step.tokens.cache_read,
        "cache_creation_input_tokens": step.tokens.cache_write,
        **step.more_usage,
    }
    stop = step.stop or ("tool_use" if step.tool else "end_turn")
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": body["model"]}
    if not body.get("stream"):
        return message | {"content": [block], "stop_reason": stop, "usage": usage}
    usage_at_start = {key: value for key, value in usage.items() if key != "iterations"} | {"output_tokens": 1}
    return [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage_at_start}},
        {"type": "content_block_start", "index": 0, "content_block": empty_block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_tool_call(name, given):
    """A tool that takes text is a "custom" one. `space.name` is a tool in a namespace."""
    namespace, _, name = name.rpartition(".")
    call = {"call_id": f"call_{uuid.uuid4().hex}", "name": name}
    if namespace:
        call["namespace"] = namespace
    if isinstance(given, str):
        return call | {"type": "custom_tool_call", "input": given}
    return call | {"type": "function_call", "arguments": json.dumps(given)}


def openai_reply(body, step):
    """The events of one streamed response."""
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    events = [{"type": "response.created", "response": response}]
    if step.error:
        return [*events, {"type": "response.failed", "response": response | {"error": step.error}}]
    if step.tool:
        item = openai_tool_call(*step.tool)
    else:
        item = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": []}
        events.append({"type": "response.output_item.added", "item": item})
        events.append({"type": "response.output_text.delta", "delta": step.text})
        item = item | {"content": [{"type": "output_text", "text": step.text}]}
    prompt_tokens = step.tokens.input + step.tokens.cache_read
    usage = {
        "input_tokens": prompt_tokens,
        "input_tokens_details": {"cached_tokens": step.tokens.cache_read},
        "output_tokens": step.tokens.output,
        "output_tokens_details": {"reasoning_tokens": step.tokens.output // 2},
        "total_tokens": prompt_tokens + step.tokens.output,
    }
    events.append({"type": "response.output_item.done", "item": item})
    events.append({"type": "response.completed", "response": response | {"model": body["model"], "usage": usage}})
    return events


def conversation(body):
    return body.get("messages") or body.get("input") or []


def effort_of(body):
    """The request's own effort, unless an item of the conversation changes it."""
    effort = None
    for part in [body, *conversation(body)]:
        settings = part.get("output_config") or part.get("reasoning") or {}
        effort = settings.get("effort", effort)
    return effort


def cases_named(body):
    """The script names in the prompts, oldest first. A request for a title quotes the prompt but is no part of it."""
    asks_for_title = body.get("output_config", {}).get("format") or (body.get("text") or {}).get("format")
    if asks_for_title or "Generate concise conversation titles" in json.dumps(body.get("system")):
        return []
    prompts = [item for item in conversation(body) if item.get("role") == "user" or item.get("type") == "agent_message"]
    return re.findall(r"CASE:(\w+)", json.dumps(prompts))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send(404, {})

    do_HEAD = do_GET

    def do_POST(self):
        content = self.rfile.read(int(self.headers["content-length"]))
        endpoint = self.path.partition("?")[0].rpartition("/")[2]
        if endpoint not in ("messages", "responses"):
            return self.send(404, {})
        body = json.loads(content)
        request, step = self.server.receive(body)
        if step.wait_for:
            step.wait_for.wait()
        if step.seconds and select.select([self.connection], [], [], step.seconds)[0]:
            return None
        if step.status != 200:
            error = step.error or {"type": ERROR_TYPES.get(step.status, "api_error"), "message": "mock failure"}
            return self.send(step.status, {"type": "error", "error": error})
        if endpoint == "messages":
            request.tokens = step.tokens
            return self.send(200, anthropic_reply(body, step))
        if not step.error:
            request.tokens = step.tokens._replace(cache_write=0)  # this API bills no cache writes
        return self.send(200, openai_reply(body, step))

    def send(self, status, content):
        """A list goes out as a stream of events, and anything else as JSON."""
        if isinstance(content, list):
            content_type = "text/event-stream"
            text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in content)
        else:
            content_type, text = "application/json", json.dumps(content)
        try:
            self.send_response(status)
            self.send_header("content-type", content_type)
            if status == 429 or status >= 500:  # so that a client which must try again does not wait long
                self.send_header("retry-after-ms", "1")
                self.send_header("retry-after", "1")
            self.end_headers()
            self.wfile.write(text.encode())
        except OSError:
            pass  # the client was stopped while it waited


class MockApi(ThreadingHTTPServer):
    """Serves `scripts`, a dict from a name to its steps, and keeps every request in `requests`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {"side": [Step(text='{"title": "Mock"}')]}
        self.requests = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def prompt(self, name, *steps):
        """Add a script, and return a prompt that plays it."""
        self.scripts[name] = list(steps) or [Step()]
        return f"CASE:{name}"

    def requests_of(self, *scripts):
        return [request for request in self.requests if request.script in scripts]

    def receive(self, body):
        """Record a request, and pick the step that answers it."""
        known = [name for name in cases_named(body) if name in self.scripts]
        name = known[-1] if known else "side"
        steps = self.scripts[name]
        with self._lock:
            step = steps[min(len(self.requests_of(name)), len(steps) - 1)]
            request = Request(name, body["model"], effort_of(body), step.status, body)
            self.requests.append(request)
        return request, step

    def close(self):
        self.shutdown()
        self.server_close()
