"""Simulated inputs for the speed benchmark."""

import base64
import csv
import json
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 1, 1, tzinfo=UTC)
MODELS = ("claude-sonnet-4-6", "claude-opus-4-7")
EFFORTS = ("low", "medium", "high", "xhigh")
CATEGORIES = ("triage", "code", "docs", "review", "research", "strategy")


def transcript_rows(number: int, size: int) -> Iterator[str]:
    """Lines shaped like Claude Code's, about 2.3 KB each: a reply on two rows, and then a tool's result."""
    rng = random.Random(number)
    session = f"{number:08x}-0000-4000-8000-000000000000"
    source = "".join(f'    value_{n} = call("{rng.random():.6f}")\n' for n in range(90))
    written = turn = 0
    while written < size:
        moment = START + timedelta(minutes=30 * number, seconds=5 * turn)
        common = {
            "parentUuid": f"{rng.getrandbits(128):032x}",
            "isSidechain": False,
            "userType": "external",
            "cwd": "/simulated",
            "sessionId": session,
            "version": "2.1.235",
            "gitBranch": "main",
            "uuid": f"{rng.getrandbits(128):032x}",
            "timestamp": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        }
        cached = rng.randrange(3000)
        usage = {
            "input_tokens": rng.randrange(20),
            "cache_creation_input_tokens": cached,
            "cache_read_input_tokens": rng.randrange(20_000, 120_000),
            "cache_creation": {"ephemeral_5m_input_tokens": cached, "ephemeral_1h_input_tokens": 0},
            "output_tokens": rng.randrange(10, 900),
            "service_tier": "standard",
        }
        reply_id = f"msg_{number:012}{turn:012}"  # as long as the API's; a short one is taken for a gateway's
        message = {"model": MODELS[number % 2], "id": reply_id, "type": "message", "role": "assistant"}
        reply = common | {"type": "assistant", "requestId": f"req_{number}_{turn}", "effort": EFFORTS[number % 4]}
        thought = {
            "type": "thinking",
            "thinking": source[:400],
            "signature": base64.b64encode(rng.randbytes(400)).decode(),
        }
        call = {"type": "tool_use", "id": f"toolu_{turn}", "name": "Read", "input": {"file_path": "/simulated/main.py"}}
        result = {"tool_use_id": call["id"], "type": "tool_result", "content": source[: rng.randrange(3000)]}
        for row in (
            *(reply | {"message": message | {"content": [block], "usage": usage}} for block in (thought, call)),
            common
            | {
                "type": "user",
                "message": {"role": "user", "content": [result]},
                "toolUseResult": {"stdout": result["content"]},
            },
        ):
            line = json.dumps(row, separators=(",", ":")) + "\n"
            written += len(line)
            yield line
        turn += 1


def write_transcript(folder: Path, number: int, size: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{number:08x}-0000-4000-8000-000000000000.jsonl"
    with path.open("w") as file:
        file.writelines(transcript_rows(number, size))
    return path


def write_table(path: Path, count: int, categories: Sequence[str] = CATEGORIES) -> Path:
    """Sessions over 300 days, each with a reward, tokens, a cost and two lessons. One in a hundred has a journal."""
    rng = random.Random(count)
    path.with_name("journal.md").write_text("## Work Completed\n\n- One\n- Two\n\n## Assessment\n\nNo timeout.\n")
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        columns = (
            "session_id harness model effort category reward cost_usd input_tokens output_tokens cache_read_tokens"
        )
        writer.writerow([*columns.split(), "cache_write_tokens", "duration_s", "ended_at", "lessons", "journal_path"])
        for index in range(count):
            ended = START + timedelta(days=300 * index / count)
            ran = [
                f"simulated-{rng.getrandbits(96):024x}",
                "claude-code",
                *map(rng.choice, (MODELS, EFFORTS, categories)),
            ]
            spent = [
                round(rng.random(), 3),
                round(rng.expovariate(1), 4),
                *(rng.randrange(10**n) for n in (3, 4, 6, 5, 3)),
            ]
            lessons = "|".join(f"lesson-{rng.randrange(160)}" for _ in range(2))
            writer.writerow([*ran, *spent, ended.isoformat(), lessons, "" if index % 100 else "journal.md"])
    return path
