"""The same simulated conversation as each client would log it. A turn is a thought, a tool's call and its result."""

import base64
import json
import random
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from simulated import START

TURNS = 50
MODEL = "claude-sonnet-4-6"
_SOURCE = "".join(f'    value_{n} = call("{n / 97:.6f}")\n' for n in range(90))
_THOUGHT = _SOURCE[:400]
_ARGUMENTS = {"path": "/simulated/main.py"}
_OPENCODE_TABLES = """
    CREATE TABLE project (id);
    CREATE TABLE session (id PRIMARY KEY, parent_id, directory, title, version, permission, time_created, time_updated);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, data);
    CREATE TABLE part (id PRIMARY KEY, message_id, session_id, data);
    CREATE INDEX of_session ON message (session_id, time_created, id);
"""

Rows = Iterator[dict[str, Any]]


class Turn(NamedTuple):
    id: str
    at: datetime
    signature: str
    result: str
    input: int
    output: int
    cached: int

    @property
    def stamp(self) -> str:
        return self.at.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    @property
    def cost(self) -> float:
        return (self.input * 3 + self.output * 15 + self.cached * 0.3) / 1e6


def turns_of(number: int) -> list[Turn]:
    rng = random.Random(number)
    return [
        Turn(
            f"{rng.getrandbits(128):032x}",
            START + timedelta(minutes=30 * number, seconds=5 * turn),
            base64.b64encode(rng.randbytes(400)).decode(),
            _SOURCE[: rng.randrange(3000)],
            rng.randrange(3000),
            rng.randrange(10, 900),
            rng.randrange(20_000, 120_000),
        )
        for turn in range(TURNS)
    ]


def claude_code(session: str, turns: list[Turn]) -> Rows:
    for turn in turns:
        row = {"parentUuid": turn.id, "isSidechain": False, "userType": "external", "cwd": "/simulated"}
        row |= {"sessionId": session, "version": "2.1.235", "gitBranch": "main", "uuid": turn.id}
        row |= {"timestamp": turn.stamp}
        usage = {"input_tokens": turn.input, "cache_read_input_tokens": turn.cached, "output_tokens": turn.output}
        reply = {"model": MODEL, "id": f"msg_{turn.id}", "role": "assistant", "usage": usage}
        thought = {"type": "thinking", "thinking": _THOUGHT, "signature": turn.signature}
        for block in (thought, {"type": "tool_use", "id": turn.id, "name": "Read", "input": _ARGUMENTS}):
            yield row | {"type": "assistant", "effort": "low", "message": reply | {"content": [block]}}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": turn.id, "content": turn.result}]}
        yield row | {"type": "user", "message": result, "toolUseResult": {"stdout": turn.result}}


def codex(session: str, turns: list[Turn]) -> Rows:
    first = {"timestamp": turns[0].stamp}
    yield first | {"type": "session_meta", "payload": first | {"id": session, "cwd": "/simulated"}}
    yield first | {"type": "turn_context", "payload": {"model": "gpt-5.5", "effort": "low"}}
    total = dict.fromkeys(("input_tokens", "cached_input_tokens", "output_tokens"), 0)
    for turn in turns:
        last = dict(zip(total, (turn.input + turn.cached, turn.cached, turn.output), strict=True))
        total = {name: total[name] + last[name] for name in total}
        for kind, payload in (
            ("response_item", {"type": "reasoning", "summary": _THOUGHT, "encrypted_content": turn.signature}),
            ("response_item", {"type": "function_call", "call_id": turn.id, "arguments": json.dumps(_ARGUMENTS)}),
            ("event_msg", {"type": "token_count", "info": {"total_token_usage": total, "last_token_usage": last}}),
            ("response_item", {"type": "function_call_output", "call_id": turn.id, "output": turn.result}),
        ):
            yield {"timestamp": turn.stamp, "type": kind, "payload": payload}


def gptme(session: str, turns: list[Turn]) -> Rows:
    for turn in turns:
        usage = {"input_tokens": turn.input, "output_tokens": turn.output, "cache_read_tokens": turn.cached}
        metadata = {"model": f"anthropic/{MODEL}", "usage": usage, "cost": turn.cost, "reasoning_effort": "low"}
        content = f"<think>{_THOUGHT}{turn.signature}</think>```shell\ncat main.py\n```"
        yield {"role": "assistant", "content": content, "timestamp": turn.stamp, "metadata": metadata}
        yield {"role": "system", "content": turn.result, "timestamp": turn.stamp}


def pi(session: str, turns: list[Turn]) -> Rows:
    yield {"type": "session", "version": 3, "id": session, "timestamp": turns[0].stamp, "cwd": "/simulated"}
    parent = None
    for turn in turns:
        usage = {"input": turn.input, "output": turn.output, "cacheRead": turn.cached, "cost": {"total": turn.cost}}
        thought = {"type": "thinking", "thinking": _THOUGHT, "thinkingSignature": turn.signature}
        reply = {
            "role": "assistant",
            "content": [thought, {"type": "toolCall", "id": turn.id, "arguments": _ARGUMENTS}],
        }
        reply |= {"provider": "anthropic", "model": MODEL, "usage": usage, "thinkingLevel": "low"}
        result = {"role": "toolResult", "toolCallId": turn.id, "content": [{"type": "text", "text": turn.result}]}
        for name, message in ((turn.id[:8], reply), (turn.id[8:16], result)):
            yield {"type": "message", "id": name, "parentId": parent, "timestamp": turn.stamp, "message": message}
            parent = name


def copilot(session: str, turns: list[Turn]) -> Rows:
    first = {"id": session, "timestamp": turns[0].stamp}
    yield first | {"type": "session.start", "data": {"sessionId": session, "context": {"cwd": "/simulated"}}}
    yield first | {"type": "user.message", "data": {"content": "Read it."}}
    for turn in turns:
        usage = {"inputTokens": turn.input + turn.cached, "outputTokens": turn.output, "cacheReadTokens": turn.cached}
        call = {"toolCallId": turn.id, "arguments": _ARGUMENTS}
        result = {"content": turn.result, "detailedContent": turn.result}
        for kind, data in (
            ("assistant.turn_start", {"turnId": turn.id}),
            ("session.usage_record", {"usage": usage | {"model": MODEL, "reasoningEffort": "low"}}),
            (
                "assistant.message",
                {"reasoningText": _THOUGHT, "reasoningOpaque": turn.signature, "toolRequests": [call]},
            ),
            ("tool.execution_start", call),
            ("tool.execution_complete", {"toolCallId": turn.id, "success": True, "result": result}),
            ("assistant.turn_end", {"turnId": turn.id}),
        ):
            yield {"type": kind, "data": data, "id": turn.id, "timestamp": turn.stamp, "parentId": turn.id}


IN_FILES: dict[str, Callable[[str, list[Turn]], Rows]] = {
    "claude-code": claude_code,
    "codex": codex,
    "gptme": gptme,
    "pi": pi,
    "copilot": copilot,
}


def write_sessions(harness: str, folder: Path, count: int) -> None:
    folder.mkdir(parents=True)
    if harness == "opencode":
        return _write_opencodes(folder / "opencode.db", count)
    for number in range(count):
        session = f"{number:08x}-0000-4000-8000-000000000000"
        path = folder / (f"{session}/conversation.jsonl" if harness == "gptme" else f"{session}.jsonl")
        path.parent.mkdir(exist_ok=True)
        rows = IN_FILES[harness](session, turns_of(number))
        path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def _write_opencodes(path: Path, count: int) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(_OPENCODE_TABLES)
        for number in range(count):
            session, turns = f"ses_{number}", turns_of(number)
            times = [int(turn.at.timestamp() * 1000) for turn in turns]
            row = session, times[0], times[-1]
            db.execute("INSERT INTO session VALUES (?, NULL, '/simulated', 'Reading', '1.19.5', NULL, ?, ?)", row)
            for turn, time in zip(turns, times, strict=True):
                tokens = {"input": turn.input, "output": turn.output, "cache": {"read": turn.cached}}
                reply = {"role": "assistant", "time": {"created": time, "completed": time}, "tokens": tokens}
                reply |= {"providerID": "anthropic", "modelID": MODEL, "variant": "low", "cost": turn.cost}
                db.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (turn.id, session, time, json.dumps(reply)))
                result = {"input": _ARGUMENTS, "output": turn.result, "metadata": {"output": turn.result}}
                for part in (
                    {"type": "reasoning", "text": _THOUGHT, "metadata": {"signature": turn.signature}},
                    {"type": "tool", "callID": turn.id, "state": result},
                    {"type": "step-finish", "tokens": tokens, "cost": turn.cost},
                ):
                    row = turn.id + part["type"], turn.id, session, json.dumps(part)
                    db.execute("INSERT INTO part VALUES (?, ?, ?, ?)", row)
