"""A log is never taken for a table, or for another client's. The rows are made up, in each client's shape."""

import json

import pytest

import effortgate
from support import only_session, reply, write

AT = "2026-03-01T09:00:00Z"
UUID = "0a1b2c3d-0000-4000-8000-000000000001"
SAID = {"role": "assistant", "content": "private", "timestamp": AT}
LOGS = [
    ("Antigravity", [{"step_index": 0, "source": "MODEL", "type": "RUN", "status": "DONE", "created_at": AT}]),
    ("Gemini CLI", [{"sessionId": "s", "projectHash": "p"}, {"id": "1", "type": "gemini", "model": "m"}]),
    ("Gemini CLI", [{"sessionId": "s", "messageId": 0, "type": "user", "message": "private", "timestamp": AT}]),
    ("Hermes", [SAID | {"tool_calls": "", "tool_name": "", "display_kind": ""}]),
    ("Hermes", [{"role": "session_meta", "model": "m", "timestamp": AT}, SAID]),
    ("Kiro CLI", [{"version": "v1", "kind": "Prompt", "data": {}}]),
    ("Mistral Vibe", [{"role": "user", "content": "private", "injected": False, "message_id": "1"}]),
    ("Qwen Code", [{"sessionId": "s", "parentUuid": None, "type": "user", "message": {"parts": []}, "timestamp": AT}]),
    ("OpenCode", [{"type": "step-finish", "cost": 0.1, "_role": "assistant", "_ts": 1}]),
    ("Codex", [{"id": "s", "timestamp": AT, "instructions": "private"}, {"record_type": "state"}]),
    ("codex exec", [{"type": "thread.started", "thread_id": "s"}]),
    ("claude -p", [{"type": "result", "subtype": "success", "session_id": "s", "uuid": "u", "total_cost_usd": 1}]),
    ("messages or events", [SAID | {"id": "1", "model": "m", "cost": 0.1}]),
    ("messages or events", [{"model": "m"}, {"event": "tool_call", "command": "private", "success": True}]),
    ("neither its name nor a reply is gptme's", [SAID]),
    ("nor a table", [{"note": "private"}, {"note": "private"}, {"id": "3", "model": "m"}]),
    ("nor a table", [{"id": "1", "content": "private", "status": "completed"}]),
]


@pytest.mark.parametrize(("whose", "rows"), LOGS)
def test_another_log_is_skipped_by_name_in_a_folder_and_refused_if_it_is_named(whose, rows):
    path = write("logs/chat.jsonl", rows)
    for given, refused in (("logs", 0), (path, 1)):
        result = effortgate.import_(given)
        (notice,) = result.skipped
        assert whose in notice.reason
        assert (result.new, result.waiting, result.refused) == (0, 0, refused)


def test_messages_are_no_table_in_a_json_list_or_a_csv_either():
    write("logs/chat.json", json.dumps([SAID | {"id": "1", "model": "m"}]))
    write("logs/chat.csv", "role,content,model\nuser,private,m\nassistant,private,m\n")
    result = effortgate.import_("logs")
    assert (result.new, ["messages or events" in notice.reason for notice in result.skipped]) == (0, [True, True])


def test_aiders_log_is_no_journal():
    effortgate.log(session_id="transcript", harness="h")
    result = effortgate.import_(write("logs/transcript.md", "\n# aider chat started at 2026-03-01\n").parent)
    assert "aider" in result.skipped[0].reason
    assert only_session().journal is None


@pytest.mark.parametrize(
    ("rows", "options", "sessions"),
    [
        ([{"about": "a run"}, {"task": "a", "passed": True}, {"task": "b"}, {"task": "c"}], {}, 3),
        ([{"type": "bugfix", "model": "m", "cost": 1}, {"type": "docs", "model": "m"}], {}, 2),
        ([{"session_id": "s", "harness": "h", "status": "timeout"}], {}, 1),
        ([{"type": "unit", "message": "ok", "passed": True}], {}, 1),
        ([{"type": "tool_use", "task": "a", "passed": True}], {}, 1),
        ([{"role": "assistant", "model": "m", "judge": 1}], {"columns": {"reward": "judge"}}, 1),
    ],
)
def test_what_plainly_is_a_table_is_read(rows, options, sessions):
    assert effortgate.import_(write("t.jsonl", rows), **options).new == sessions


@pytest.mark.parametrize(
    "side_file",
    [".claude/plugins/evals.csv", f"projects/shop/{UUID}/tool-results/out.csv", "logs/fox/attachments/results.csv"],
)
def test_a_table_in_a_clients_folder_is_read_only_if_it_is_named(side_file):
    write(f"projects/shop/{UUID}.jsonl", [reply(UUID, "m1")])
    write("logs/fox/conversation.jsonl", [SAID])
    write("projects/own.csv", "model,reward\nown,1\n")
    write(side_file, "model,reward\nside,1\n")
    result = effortgate.import_(".")
    assert (result.new, result.refused) == (3, 0)
    assert "is a side file of" in result.skipped[0].reason
    assert effortgate.import_(side_file).new == 1


def test_a_copy_of_gptmes_rows_beside_its_log_is_no_session():
    rows = [SAID | {"metadata": {"model": "openrouter/maker/new", "cost": 0.5}}]
    for name in ("conversation.jsonl", "lossless.jsonl", "branches/other.jsonl"):
        write(f"logs/fox/{name}", rows)
    effortgate.import_("logs")
    assert (only_session().session_id, only_session().cost_usd) == ("fox", 0.5)
