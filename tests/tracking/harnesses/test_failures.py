"""An arm's own failure is a result. Only the provider's is left out."""

import pytest

import effortgate
from support import at, codex_row, codex_start, prompt, reply, write

PROVIDERS = ("quota", "rate_limit", "login", "provider")


def check(rows, failure, name="s.jsonl"):
    session = effortgate.log(transcript=write(name, rows), reward=0.5)
    assert (session.failure, session.reward) == (failure, None if failure in PROVIDERS else 0.5)
    return session


@pytest.mark.parametrize(
    ("text", "fields", "failure"),
    [
        ("Prompt is too long", {"error": "invalid_request", "apiErrorStatus": 400}, "context"),
        ("Prompt is too long", {}, "context"),
        ("API Error", {"error": "max_output_tokens"}, "output_limit"),
        ("This appears to violate our Usage Policy", {}, "refusal"),
        ("Request rejected (429)", {"error": "rate_limit", "apiErrorStatus": 429}, "rate_limit"),
        ("You've hit your limit", {"error": "rate_limit"}, "quota"),
        ("Failed", {"error": "authentication_failed"}, "login"),
        ("API Error: 500", {"error": "server_error"}, "provider"),
    ],
)
def test_claude_code(text, fields, failure):
    error = reply("s", "x", 2, model="<synthetic>", isApiErrorMessage=True, **fields)
    error["message"]["content"] = [{"type": "text", "text": text}]
    assert check([reply("s", "m1"), error], failure).cost_usd > 0


def test_claude_codes_turn_cap():
    cap = {"type": "attachment", "sessionId": "s", "timestamp": at(2).isoformat()}
    check([reply("s", "m1"), cap | {"attachment": {"type": "max_turns_reached"}}], "cap")


@pytest.mark.parametrize(
    ("cause", "failure"),
    [
        ("context_window_exceeded", "context"),
        ("session_budget_exceeded", "cap"),
        ("cyber_policy", "refusal"),
        ("usageLimitExceeded", "quota"),
        ({"http_connection_failed": {"http_status_code": 401}}, "login"),
        ({"response_too_many_failed_attempts": {"http_status_code": 429}}, "rate_limit"),
        ("internal_server_error", "provider"),
    ],
)
def test_codex(cause, failure):
    check([*codex_start("c"), codex_row("event_msg", type="task_complete", error={"codex_error_info": cause})], failure)


@pytest.mark.parametrize(("sandbox", "count"), [("read-only", 1), ("workspace-write", 0)])
def test_a_shell_edit_that_codexs_sandbox_stopped_is_a_denied_edit(sandbox, count):
    context = codex_row("turn_context", model="gpt-5.5", sandbox_policy={"type": sandbox})
    failed = codex_row("response_item", type="function_call_output", output="answer.txt: Read-only file system")
    assert check([*codex_start("c", source="exec"), context, failed], None).denied_edits == count


def gptme_row(role, content, **metadata):
    return {"role": role, "content": content, "timestamp": at().isoformat(), "metadata": metadata}


@pytest.mark.parametrize(
    ("content", "metadata", "failure"),
    [
        ("Error code: 401", {"error_class": "auth_error"}, "login"),
        ("Error code: 429", {"error_class": "rate_limit"}, "rate_limit"),
        ("Error code: 500", {"error_class": "generic"}, "provider"),
        ("prompt is too long: 240100 tokens", {"error_class": "auth_error"}, "context"),
        ("Stopped", {"max_steps_stop": True}, "cap"),
    ],
)
def test_gptme(content, metadata, failure):
    check([gptme_row("user", "Go"), gptme_row("system", content, **metadata)], failure, "g/conversation.jsonl")


def test_gptmes_own_lessons_are_read_but_not_a_quotation_of_them():
    injected = "# Relevant Lessons\n\n## Tests\n\n*Path: /agent/lessons/tools/run-tests.md*\n\nRun them.\n"
    rows = [gptme_row("system", injected), gptme_row("system", f"Ran cat:\n{injected.replace('run-', 'no-')}")]
    assert check(rows, None, "g/conversation.jsonl").lessons == ["run-tests"]


@pytest.mark.parametrize(
    ("tool", "mode", "by_person", "count"),
    [
        ("Write", "default", False, 1),
        ("Bash", "default", False, 1),
        ("Bash", "acceptEdits", False, 0),
        ("Edit", "default", True, 0),
    ],
)
def test_an_edit_that_nobody_was_asked_about_is_counted(tool, mode, by_person, count):
    call = reply("s", "m1")
    call["message"]["content"] = [{"type": "tool_use", "id": "t", "name": tool}]
    result = [{"type": "tool_result", "tool_use_id": "t"}]
    refused = prompt("s", 2, result, toolDenialKind="user-rejected", toolDenialByPerson=by_person)
    assert check([prompt("s", permissionMode=mode), call, refused], None).denied_edits == count
