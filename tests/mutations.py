"""Valid files of every format, ways to damage them, and what must hold for any result. Shared with the fuzzer."""

import gzip
import io
import json
import random
import zipfile

import zstandard

import effortgate
from effortgate.experiments.lesson_matching import matching
from effortgate.experiments.replay.tasks import parse_tasks
from effortgate.tracking.formats.harbor.result import cause_of_crash, end_of_output
from effortgate.tracking.harnesses.gptme import Gptme
from effortgate.tracking.lessons import read_lessons
from effortgate.tracking.sessions.arms import Arm
from support import SONNET, at, codex_row, codex_start, codex_tokens, journal, prompt, reply, write

WHEN = at().isoformat()
USAGE = {"input_tokens": 9, "output_tokens": 5, "cache_read_tokens": 3, "cache_creation_tokens": 1}
STEP = {"source": "agent", "timestamp": WHEN, "reasoning_effort": "low", "model_name": "gpt-5.5"}
ROW = {"session_id": "a", "harness": "h", "model": "m", "effort": "low", "reward": 0.5, "cost": 1, "ended_at": WHEN}
SPLIT = {"cache_creation": {"ephemeral_1h_input_tokens": 2}}
CHECKPOINT = {"checkpoint_id": "a", "reward": 0.5, "progress": 0.4, "cost": 1, "forecloses": False, "kind": "k"}
TOKENS = {"input_tokens": 9, "cached_input_tokens": 3, "cache_write_input_tokens": 1, "output_tokens": 5}
BILLED = {"inputTokens": 900, "outputTokens": 50, "cacheReadInputTokens": 3, "webSearchRequests": 1, "costUSD": 0.5}
ITERATIONS = [{"type": "message", "output_tokens": 5}, {"type": "advisor_message", "model": "m", "input_tokens": 7}]
SURCHARGES = {"speed": "fast", "server_tool_use": {"web_search_requests": 1}, "iterations": ITERATIONS}
RESULTS = [{"task": n, "effort": effort, "passed": n > 0, "cost": 0.5} for n in (0, 1) for effort in ("high", "low")]

ROWS = {
    "claude.jsonl": [prompt("s"), reply("s", "m", effort="low", usage=SPLIT), reply("s", "n", isSidechain=True)],
    "rollout.jsonl": [
        *codex_start("c", git={"branch": "b"}, source={"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}),
        codex_tokens(100, 100),
        codex_row("event_msg", type="task_complete", error={"codex_error_info": "usage_limit_exceeded"}),
    ],
    "claude-billed.jsonl": [
        prompt("b", permissionMode="default", attachment={"type": "budget_usd", "total": 0.4}),
        prompt("b", type="api-request", id="r", querySource="sdk", message=None)
        | {"params": {"model": SONNET, "output_config": {"effort": "low"}}},
        reply("b", "m", requestRef="r", usage=SURCHARGES),
        reply("b", "n", 2, isApiErrorMessage=True, error="rate_limit", apiErrorStatus=429),
        {"type": "worktree-state", "sessionId": "b", "worktreeSession": {"worktreePath": "/work/tree"}},
        {"type": "cost-state", "sessionId": "b", "totalCostUSD": 0.5, "modelUsage": {SONNET: BILLED}}
        | {"hasUnknownModelCost": False, "startTime": at().timestamp() * 1000},
    ],
    "rollout-newer.jsonl": [
        *codex_start("n", source="exec", forked_from_id="p", history_base={"a": 1}, subagent_history_start_ordinal=1),
        codex_row("turn_context", model="gpt-5.5", sandbox_policy={"type": "read-only"}),
        codex_row("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "priority"}),
        codex_row("response_item", type="web_search_call", action={"type": "search"}),
        codex_row("token_usage_record", 1, usage=TOKENS, response_id="r") | {"ordinal": 5},
        codex_row("response_item", 1, type="function_call_output", output="Read-only file system"),
        codex_row("event_msg", 1, type="item_completed", item={"type": "FileChange", "status": "declined"}),
        codex_row("event_msg", 2, type="task_complete", error={"message": "context window exceeded"}),
        codex_row("event_msg", 3, type="task_started"),
    ],
    "failed/conversation.jsonl": [
        {"role": "system", "content": "# Relevant Lessons\n*Path: /lessons/git/SKILL.md*\n", "timestamp": WHEN},
        {"role": "assistant", "content": "x", "timestamp": WHEN, "metadata": {"reasoning_effort": "low", **USAGE}},
        {"role": "system", "content": "x", "timestamp": WHEN, "metadata": {"max_steps_stop": True}},
        {"role": "system", "content": "429 quota", "timestamp": WHEN, "metadata": {"error_class": "rate_limit"}},
    ],
    "wrapped.json": [{"harness": "h", "config": {"model": "m-high"}, "run": {"results": RESULTS}}],
    "table.jsonl.gz": RESULTS,
    "table.parquet": RESULTS,
    "table.xlsx": RESULTS,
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
TRIAL = {
    "trial/result.json": ROWS["result.json"],
    "trial/agent/trajectory.json": ROWS["trajectory.json"],
    "trial/agent/sessions/projects/app/b.jsonl": ROWS["claude-billed.jsonl"],
}
METRICS = {"prompt_tokens": 9, "completion_tokens": 2, "cost_usd": 1, "extra": {"cache_write_tokens": 1}}
SUBAGENT = {"agent": {"name": "codex"}, "steps": [STEP | {"metrics": METRICS, "extra": {"is_sidechain": True}}]}
CRASH = {"exception_type": "NonZeroAgentExitCodeError", "exception_message": "x", "policy": {"has_valid_reward": True}}
TRIAL_IN_STEPS = {
    "long/result.json": [
        {"trial_name": "t2", "task_name": "t", "source": "d", "agent_info": {}, "verifier": {"started_at": WHEN}}
        | {"config": {"agent": {"name": "codex", "model_name": "m", "kwargs": {"reasoning_effort": "low"}}}}
        | {"agent_execution": {"started_at": WHEN, "finished_at": WHEN}, "verifier_result": {"rewards": {"a": 1}}}
        | {"step_results": [{"agent_result": {"n_input_tokens": 5, "n_cache_tokens": 1}, "exception_info": CRASH}]}
    ],
    "long/steps/a/agent/trajectory.json": [
        {"schema_version": "ATIF-v1.8", **SUBAGENT, "subagent_trajectories": [SUBAGENT]}
        | {"continued_trajectory_ref": "trajectory.cont-1.json"}
    ],
    "long/steps/a/agent/trajectory.cont-1.json": [
        ROWS["trajectory.json"][0] | {"steps": [STEP | {"is_copied_context": True}, STEP | {"metrics": METRICS}]}
    ],
    "long/steps/b/agent/sessions/rollout.jsonl": [*codex_start("l"), codex_tokens(100, 100)],
    "long/steps/b/agent/codex.txt": [{"type": "turn.failed", "error": {"message": "You've hit your usage limit"}}],
}
FOLDERS = (TRIAL, TRIAL_IN_STEPS, ("fox/conversation.jsonl", "fox/config.toml"))
"""Files that are read together. One is damaged at a time, and the others lie beside it. The first leads to them all."""
THREAD = {"version": [1, 14, 0, 0], "main": True, "usage": [["gpt-5.5", "low", 9, 5, 0, 0, 0, None, 0.5]]}
RECORD = {"harness": "h", "session_id": "a", "format": 2, "threads": {"main": THREAD | {"ended_at": WHEN}}}
CLAIMS = {"user.reward": [0.5, 1], "table.tag.a": ["b", 1], "user.cost_usd": [1, 1], "fill.category": ["c", 1]}
HOOK = {"type": "command", "command": "effortgate hook claude-code --home old", "timeout": 5}
ROWS |= TRIAL | TRIAL_IN_STEPS
ROWS |= {
    "rollout.jsonl.zst": ROWS["rollout.jsonl"],
    "fox/conversation.jsonl": ROWS["conversation.jsonl"],
    "export.jsonl": [ROW | {"effortgate_record": RECORD | {"claims": CLAIMS}}],
    "settings.json": [{"env": {"A": "b"}, "hooks": {"SessionEnd": [{"hooks": [HOOK, {"command": "other"}]}]}}],
}
TEXTS = {
    "table.csv": f"{','.join(ROW)},lessons,duration\n{','.join(map(str, ROW.values()))},x|y,5\n",
    "semicolons.csv": 'model;passed;cost;date;time\nm;TRUE;"1,50";13/02/2026;10:00\nm;FALSE;0,25;1 Mar 2026;9:30\n',
    "journal.md": journal(front="---\nblocked_rate: 0.5\ncategory: c\nsession_id: s\n---\n", assessment="No timeout.")
    + "## Work Done\n1. a\n### b\n| c | d |\n|---|---|\n| e | f |\n```\n# g\n```\n",
    "lesson.md": "---\nmatch:\n  keywords: [git*, 'a b']\n  patterns:\n    - 'te(s)+t'\nstatus: active\n---\nText\n",
    "effortgate.toml": '[routing]\narms = ["h:m@low"]\nfloor = 0.2\n[prices.m]\ninput = 1\noutput = 2\n',
    "tasks.toml": 'version = 1\n[[repository]]\npath = "."\ncheck = "pytest {tests}"\ntimeout = 5\ncopy = [".env"]\n'
    + '[[repository.task]]\nid = "a"\nstart = "abc"\nsolution = "def"\ntests = ["t.py"]\nprompt = """Fix\nit"""\n',
    "fox/config.toml": '[chat]\nname = "fox"\nworkspace = "~/shop"\n',
    "arm": "gptme:openrouter/z-ai/glm-5@z-ai@low",
}
FORMATS = [name for name in (*ROWS, *TEXTS) if name != "fox/conversation.jsonl"]

ORDINARY_CELLS = [cell for row in RESULTS for cell in row.values()]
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
    data = _saved(name, rows)
    if structural or not edits:
        return data
    if name.endswith(".xlsx") and rng.random() < 0.7:  # damage to the ZIP file itself rarely gets past its checksums
        return _with_damaged_member(data, rng)
    return _with_damaged_bytes(data, rng, edits)


def _saved(name, rows):
    if name.endswith(".parquet"):
        return _as_parquet(rows)
    if name.endswith(".xlsx"):
        return _as_workbook(rows)
    data = (TEXTS.get(name) or "".join(json.dumps(row) + "\n" for row in rows)).encode()
    if name.endswith(".zst"):
        return zstandard.compress(data)
    return gzip.compress(data, mtime=0) if name.endswith(".gz") else data


def _columns_of(rows):
    return {name: [row.get(name) if isinstance(row, dict) else row for row in rows] for name in RESULTS[0]}


def _as_parquet(rows):
    import pyarrow.parquet

    def typed(cells):
        """A column has one type, so an odd value that does not fit the others takes the whole column."""
        for candidate in (cells, *([cell] * len(cells) for cell in cells if cell not in ORDINARY_CELLS)):
            try:
                column = pyarrow.array(candidate)
            except (pyarrow.ArrowException, OverflowError, UnicodeError):
                continue
            if "struct<>" not in str(column.type):  # Parquet cannot hold one
                return column
        return pyarrow.array(map(ascii, cells))

    columns = {name: typed(cells) for name, cells in _columns_of(rows).items()}
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns | {"date": [at()] * len(rows)}), file)
    return file.getvalue()


def _as_workbook(rows):
    import openpyxl

    def storable(cell):
        is_plain = cell is None or isinstance(cell, int | float) or (isinstance(cell, str) and cell.isprintable())
        return cell if is_plain else ascii(cell)

    book, columns = openpyxl.Workbook(), _columns_of(rows)
    book.active.append([*columns, "date"])
    for cells in zip(*columns.values(), strict=True):
        book.active.append([*map(storable, cells), at().replace(tzinfo=None)])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def _with_damaged_member(archive, rng):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as whole, zipfile.ZipFile(file, "w") as copy:
        victim = rng.choice([name for name in whole.namelist() if name.startswith("xl/")])
        for name in whole.namelist():
            copy.writestr(name, _with_damaged_bytes(whole.read(name), rng, name == victim))
    return file.getvalue()


def _with_damaged_bytes(data, rng, edits):
    for _ in range(edits):
        start = rng.randrange(len(data) + 1)
        piece = rng.choice([rng.choice(ODD_BYTES)] * 3 + [b"", rng.randbytes(2), data[start // 2 : start]])
        data = data[:start] + piece + data[start + rng.choice([0, 0, 1, 5, 30]) :]
    return data


def use(name, data, folder):
    """Whether the product took the input. Anything but a result or a one-line error of its own is raised."""
    together = next((names for names in FOLDERS if name in names), ())
    beside = [write(folder / "input" / other, damaged(other, 0)) for other in together]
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
        elif name == "tasks.toml":
            tasks = parse_tasks(data.decode(errors="replace"), path)
            assert all(task.fingerprint and task.full_prompt and task.test_commands for task in tasks)
        elif name == "checkpoints.jsonl":
            effortgate.guard_check(path, home=home)
        elif name == "settings.json":
            effortgate.hook_install(settings=path, home=home)
            assert effortgate.hook_uninstall(settings=path).changed
        elif name == "fox/config.toml":
            effortgate.log(transcript=beside[0], sync=False, home=home)
            return next(Gptme().read(beside[0])).project is not None
        elif name.endswith("codex.txt"):
            effortgate.import_(beside[0], sync=False, home=home)
            return cause_of_crash(end_of_output(path)) is not None
        else:
            result = effortgate.import_(path, sync=False, home=home)
            if together or name == "claude-billed.jsonl":  # the rest gives a session, whatever is damaged
                return not result.skipped and not result.warnings
            if name.startswith(("table.", "wrapped.")):
                assert effortgate.compare(path, home=home).to_markdown()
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
    effortgate.spend(by=["week", "project"], home=home)
    effortgate.compare(home=home)
    effortgate.export(folder / "export.csv", home=home)
    assert effortgate.import_(folder / "export.csv", sync=False, home=folder / "copy").refused == 0
