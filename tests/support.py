"""Builders of agents' files, and ways to drive the installed command."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import effortgate

BIN = Path(sys.executable).parent
EFFORTGATE = str(BIN / "effortgate")
SONNET = "claude-sonnet-4-6"
PARENT = f"claude-code:{SONNET}"
T0 = datetime(2026, 3, 1, tzinfo=UTC)


def at(minutes=0, **more):
    return T0 + timedelta(minutes=minutes, **more)


def cli(*arguments, status=0, **options):
    done = subprocess.run([EFFORTGATE, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, (done.returncode, done.stdout, done.stderr)
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        content = "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_csv(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def prompt(session, minute=0, text="a private prompt", **more):
    row = {"type": "user", "sessionId": session, "timestamp": at(minute).isoformat(), "cwd": "/work/shop"}
    return row | {"gitBranch": "main", "isSidechain": False, "message": {"role": "user", "content": text}} | more


def reply(session, message, minute=1, output=10, input=100, model=SONNET, usage=None, **more):
    counts = {"input_tokens": input, "output_tokens": output} | (usage or {})
    body = {"id": message, "model": model, "usage": counts, "content": [{"type": "text", "text": "a private reply"}]}
    return prompt(session, minute) | {"type": "assistant", "message": body} | more


def codex_row(kind, minute=0, **payload):
    return {"timestamp": at(minute).isoformat(), "type": kind, "payload": payload}


def codex_start(session, minute=0, effort="low", **meta):
    return [
        codex_row("session_meta", minute, id=session, timestamp=at(minute).isoformat(), cwd="/work/shop", **meta),
        codex_row("turn_context", minute, model="gpt-5.5", effort=effort),
    ]


def codex_tokens(total, last, minute=1):
    info = {
        name: {"input_tokens": count, "cached_input_tokens": 0, "output_tokens": count // 10}
        for name, count in (("total_token_usage", total), ("last_token_usage", last))
    }
    return codex_row("event_msg", minute, type="token_count", info=info)


def journal(deliverables=2, assessment="All went well.", heading="Work Completed", front=""):
    work = "".join(f"- Change number {n}\n" for n in range(deliverables))
    return f"{front}# Journal\n\n## {heading}\n\n{work}\n## Assessment\n\n{assessment}\n\n## Next steps\n\n- Rest\n"


def only_session(**filters):
    (session,) = effortgate.sessions(**filters)
    return session


def log(session_id=None, **facts):
    defaults = {"harness": "claude-code", "model": SONNET, "category": "triage"}
    return effortgate.log(session_id=session_id, **defaults | facts)


def history(rewards, start=0, name="history.csv", **columns):
    """Import sessions from a mapping of effort to rewards, interleaved one a minute."""
    rows = [
        {"session_id": f"{name}-{effort}-{index}", "harness": "claude-code", "model": SONNET, "category": "triage"}
        | {"effort": effort, "reward": reward, "cost_usd": 2 if effort == "high" else 1}
        | {"ended_at": at(start + index * len(rewards) + offset).isoformat()}
        | columns
        for offset, (effort, values) in enumerate(rewards.items())
        for index, reward in enumerate(values)
    ]
    assert effortgate.import_(write_csv(name, rows)).refused == 0


def start(name="trial", **definition):
    defaults = {"harness": "claude-code", "models": SONNET, "categories": "triage", "control": "high"}
    return effortgate.experiment_start(name, **defaults | {"treatments": "medium"} | definition)


def updates():
    return {arm.arm: arm.updates for arm in effortgate.arms() if arm.updates}


def runs_in(client, name="effortgate/sessions"):
    return client.search_runs([client.get_experiment_by_name(name).experiment_id], max_results=5000)


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def install_stand_ins(folder):
    """Returns a PATH with no coding client on it but the stand-in."""
    source = (Path(__file__).parent / "stand_in_agent.py").read_text()
    for name in ("claude", "codex", "gptme", "my-agent"):
        write(folder / name, f"#!{sys.executable}\n{source}").chmod(0o755)
    return os.pathsep.join([str(folder), str(BIN), os.defpath])
