"""Valid files of every format, ways to damage them, and what must hold for any result. Shared with the fuzzer."""

import json
import random

import effortgate
from effortgate.experiments.lessons.matching import matching
from effortgate.tracking.lessons.files import read_lessons
from effortgate.tracking.sessions.arms import Arm
from support import at, codex_row, codex_start, codex_tokens, journal, prompt, reply, write

WHEN = at().isoformat()
USAGE = {"input_tokens": 9, "output_tokens": 5, "cache_read_tokens": 3, "cache_creation_tokens": 1}
STEP = {"source": "agent", "timestamp": WHEN, "reasoning_effort": "low", "model_name": "gpt-5.5"}
ROW = {"session_id": "a", "harness": "h", "model": "m", "effort": "low", "reward": 0.5, "cost": 1, "ended_at": WHEN}
SPLIT = {"cache_creation": {"ephemeral_1h_input_tokens": 2}}
CHECKPOINT = {"checkpoint_id": "a", "reward": 0.5, "progress": 0.4, "cost": 1, "forecloses": False, "kind": "k"}

ROWS = {
    "claude.jsonl": [prompt("s"), reply("s", "m", effort="low", usage=SPLIT), reply("s", "n", isSidechain=True)],
    "rollout.jsonl": [
        *codex_start("c", git={"branch": "b"}, source={"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}),
        codex_tokens(100, 100),
        codex_row("event_msg", type="task_complete", error={"codex_error_info": "usage_limit_exceeded"}),
    ],
    "conversation.jsonl": [
        {"role": "user", "content": "x", "timestamp": WHEN},
        {"role": "assistant", "content": "x", "timestamp": WHEN, "metadata": {"model": "m", "cost": 1, "usage": USAGE}},
    ],
    "session-records.jsonl": [
        {"session_id": "ab12", "timestamp": WHEN, "start_time": WHEN, "harness": "codex", "model": "m", **USAGE}
        | {"outcome": "noop", "exit_code": 0, "failure_reason": "auth", "trajectory_grade": 0.5, "cost_usd": 1}
        | {"duration_seconds": 5, "trajectory_path": "gone", "journal_path": "gone.md", "reasoning_effort": "low"}
    ],
    "trajectory.json": [
        {"schema_version": "ATIF-v1.8", "session_id": "t", "agent": {"name": "a", "model_name": "m"}}
        | {"steps": [STEP | {"metrics": {"prompt_tokens": 9, "completion_tokens": 2, "cached_tokens": 1}}]}
        | {"final_metrics": {"total_prompt_tokens": 9, "total_completion_tokens": 2, "total_cost_usd": 1}}
    ],
    "result.json": [
        {"id": "r", "task_name": "t", "trial_name": "t1", "agent_info": {"name": "a", "model_info": {"name": "m"}}}
        | {"verifier_result": {"rewards": {"reward": 1}}, "agent_result": {"n_input_tokens": 5, "cost_usd": 1}}
        | {"started_at": WHEN, "finished_at": WHEN, "exception_info": {"exception_type": "AgentTimeoutError"}}
    ],
    "table.jsonl": [ROW | {"lessons": ["x"], "tags": {"a": "b"}, "duration_s": 5, "status": "timeout", **USAGE}],
    "checkpoints.jsonl": [CHECKPOINT, CHECKPOINT | {"checkpoint_id": "b", "correlation": 0.9}],
}
TEXTS = {
    "table.csv": f"{','.join(ROW)},lessons,duration\n{','.join(map(str, ROW.values()))},x|y,5\n",
    "semicolons.csv": 'model;passed;cost;date;time\nm;TRUE;"1,50";13/02/2026;10:00\nm;FALSE;0,25;1 Mar 2026;9:30\n',
    "journal.md": journal(front="---\nblocked_rate: 0.5\ncategory: c\nsession_id: s\n---\n", assessment="No timeout.")
    + "## Work Done\n1. a\n### b\n| c | d |\n|---|---|\n| e | f |\n```\n# g\n```\n",
    "lesson.md": "---\nmatch:\n  keywords: [git*, 'a b']\n  patterns:\n    - 'te(s)+t'\nstatus: active\n---\nText\n",
    "effortgate.toml": '[routing]\narms = ["h:m@low"]\nfloor = 0.2\n[prices.m]\ninput = 1\noutput = 2\n',
    "arm": "gptme:openrouter/z-ai/glm-5@z-ai@low",
}
FORMATS = [*ROWS, *TEXTS]

ODD_VALUES = [
    *(None, True, -1, 0, 0.5, 1e308, 10**30, float("nan"), float("inf"), "", " ", "a:b@", "\0", "\ud800", "x" * 5000),
    *("0001-01-01T00:00:00+10:00", "9999-12-31T23:59:59-10:00", "2026-02-30", "../..", "/", "~nobody", "1e999"),
    *([], {}, [[]], [None], {"a": {"b": []}}, {"": ""}),
]
ODD_BYTES = [
    *(b"\0", b"\xff\xfe", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\r", b"\n", b"\n---\n", b"\t", "\u2028İ²٣".encode()),
    *(b'"', b"'", b",", b";", b"|", b"@", b":", b"*", b"&a ", b"!!binary ", b"? ", b"\\", b"{9999}", b"(?", b"```"),
    *(b"[" * 3000, b"> " * 500, b"9" * 5000, b"nan", b"-", b"1e400", b"2026-13-45", b"0000", b" " * 3000, b"%"),
]


def _slots(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from _slots(value[key])


def damaged(name, seed):
    """Seed 0 is the file as it should be."""
    rng = random.Random(f"{name} {seed}")
    rows, edits = json.loads(json.dumps(ROWS.get(name, []))), rng.randint(1, 3) if seed else 0
    structural = rows and rng.random() < 0.7
    for _ in range(edits if structural else 0):
        holder, key = rng.choice(list(_slots(rows)))
        holder[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))
    data = (TEXTS.get(name) or "".join(json.dumps(row) + "\n" for row in rows)).encode()
    for _ in range(0 if structural else edits):
        start = rng.randrange(len(data) + 1)
        piece = rng.choice([rng.choice(ODD_BYTES)] * 3 + [b"", rng.randbytes(2), data[start // 2 : start]])
        data = data[:start] + piece + data[start + rng.choice([0, 0, 1, 5, 30]) :]
    return data


def use(name, data, folder):
    """Whether the product took the input. Anything but a result or a one-line error of its own is raised."""
    path, home = write(folder / "input" / name, data), folder / "home"
    try:
        if name == "arm":
            arm = Arm.parse(data.decode(errors="surrogateescape"))
            assert Arm.parse(arm.name) == arm
        elif name == "journal.md":
            grade = effortgate.grade(path, home=home).grade
            assert grade is None or 0 <= grade <= 1
        elif name == "lesson.md":
            return bool(matching(read_lessons(path.parent)[0], "a test of github")[0])
        elif name == "effortgate.toml":
            effortgate.select(category="c", home=path.parent)
        elif name == "checkpoints.jsonl":
            effortgate.guard_check(path, home=home)
        else:
            result = effortgate.import_(path, sync=False, home=home)
            return result.new + result.updated + result.unchanged + result.waiting > 0
    except effortgate.EffortgateError as error:
        assert str(error) and "\n" not in str(error)
        return False
    return True


def check_history(folder):
    """Whatever was taken in must be fit for everything that reads it."""
    home = folder / "home"
    for session in effortgate.sessions(home=home):
        assert session.reward is None or 0 <= session.reward <= 1
        assert all(n is None or 0 <= n < 1e20 for n in (session.cost_usd, session.input_tokens, session.duration_s))
    effortgate.arms(home=home)
    effortgate.export(folder / "export.csv", home=home)
    assert effortgate.import_(folder / "export.csv", sync=False, home=folder / "copy").refused == 0
