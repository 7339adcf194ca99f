"""A stand-in for Claude Code, Codex and gptme, by the name that it is called with.

It writes transcripts shaped like theirs. The variable STAND_IN, a JSON object, says how else to behave.
"""

import json
import os
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

plan = json.loads(os.environ.get("STAND_IN", "{}"))
arguments = sys.argv[1:]
stamp = datetime.now(UTC).isoformat()


def flag(name):
    return arguments[arguments.index(name) + 1] if name in arguments else None


def as_codex():
    session = str(uuid.uuid4())
    usage = {"input_tokens": 900, "cached_input_tokens": 400, "output_tokens": 50}
    turn = {"model": flag("-m"), "effort": (flag("-c") or "=").split("=")[1] or None}
    payloads = {
        "session_meta": {"id": session, "timestamp": stamp, "source": "exec" if "exec" in arguments else "cli"},
        "turn_context": turn | {"sandbox_policy": {"type": flag("-s") or "read-only"}},
        "event_msg": {"type": "token_count", "info": {"total_token_usage": usage, "last_token_usage": usage}},
    }
    rows = [{"timestamp": stamp, "type": kind, "payload": payload} for kind, payload in payloads.items()]
    if "--json" in arguments:
        print(json.dumps({"type": "thread.started", "thread_id": session}), flush=True)
    else:
        print(f"session id: {session}", file=sys.stderr, flush=True)
    name = f"rollout-2026-03-01T00-00-00-{session}.jsonl"
    return session, rows, Path(os.environ["CODEX_HOME"], "sessions/2026/03/01", name)


def as_gptme():
    session = flag("--name")
    rows = [{"role": "user", "content": "a prompt", "timestamp": stamp}]
    if plan.get("replies", True):
        usage = {"input_tokens": 9, "output_tokens": 50}
        metadata = {"model": flag("-m"), "reasoning_effort": os.environ.get("GPTME_THINKING_EFFORT"), "usage": usage}
        rows.append({"role": "assistant", "content": "a reply", "timestamp": stamp, "metadata": metadata})
    return session, rows, Path(os.environ["GPTME_LOGS_HOME"], session, "conversation.jsonl")


def as_claude_code():
    session = flag("--session-id") or os.environ["EFFORTGATE_SESSION_ID"]
    effort = plan.get("effort", os.environ.get("CLAUDE_CODE_EFFORT_LEVEL") or flag("--effort"))
    folder = os.path.abspath(plan.get("works_in", "."))
    row = {"type": "assistant", "sessionId": session, "timestamp": stamp, "cwd": folder, "isSidechain": False}
    message = {
        "id": f"msg_{session}",
        "model": plan.get("model") or flag("--model"),
        "usage": {"input_tokens": 9, "output_tokens": 50},
    }
    rows = [row | {"message": message} | ({"effort": effort} if effort else {})]
    if plan.get("denied"):
        result = {"content": [{"type": "tool_result", "tool_use_id": "edit"}]}
        rows.append(row | {"type": "user", "toolDenialKind": "user-rejected", "message": result})
    if error := plan.get("api_error"):
        reply = {"id": "error", "model": "<synthetic>", "content": [{"type": "text", "text": str(error)}]}
        rows.append(row | {"isApiErrorMessage": True, "message": reply})
    return session, rows, Path(os.environ["CLAUDE_CONFIG_DIR"], "projects/-work", f"{session}.jsonl")


Path("arguments.json").write_text(json.dumps(arguments))
session, rows, path = {"codex": as_codex, "gptme": as_gptme}.get(Path(sys.argv[0]).name, as_claude_code)()
if plan.get("transcript", True):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    if session in path.name:  # another session's file is always the newest
        decoy = json.dumps(rows[0]).replace(session, "decoy")
        path.with_name(path.name.replace(session, "decoy")).write_text(decoy + "\n")
if "journal" in plan:
    Path("journal.md").write_text(plan["journal"])
for checkpoint in plan.get("checkpoints", []):
    with open(os.environ["EFFORTGATE_CHECKPOINTS"], "a") as file:
        file.write(json.dumps(checkpoint) + "\n")
if plan.get("child"):
    Path("child.pid").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
if "shell" in plan:
    subprocess.run(plan["shell"], shell=True, check=True)
print("the agent's output", flush=True)
time.sleep(plan.get("sleep", 0))
sys.exit(plan.get("exit", 0))
