"""A session's cost is its bill: subagents, compaction and surcharges are in it."""

import pytest

from clients.bills import assert_billed, claude_code_total, list_price_of_gpt_5_5, list_price_of_sonnet_4_6, tokens_of
from clients.mock_api import Step, Tokens
from clients.pinned import CLAUDE_CODE, CODEX, COPILOT, GPTME, OPENCODE, PI, PROMPT_TOO_LONG
from support import only_session

SUBAGENTS_WORK = Step(tokens=Tokens(7000, 7000, 0, 0))  # more output than its parent's, which must not change the arm
SUMMARY_TOKENS = Tokens(90_000, 2000, 0, 0)


def assert_unchanged_by_import(machine):
    before = only_session()
    machine.effortgate("import")
    assert only_session() == before


def run_claude_code(machine, *steps):
    machine.effortgate(*CLAUDE_CODE.run(), *CLAUDE_CODE.command(machine.api.prompt("work", *steps)))
    return only_session()


def test_claude_codes_subagent_of_another_model(machine, api):
    task = {"description": "Look", "prompt": api.prompt("sub", SUBAGENTS_WORK), "subagent_type": "general-purpose"}
    session = run_claude_code(machine, Step(tool=("Agent", task | {"model": "haiku"})), Step())
    (request,) = api.requests_of("sub")
    assert "haiku" in request.model
    assert (session.model, session.effort) == (CLAUDE_CODE.model, "low")
    assert_billed(machine, session)
    assert_unchanged_by_import(machine)


@pytest.mark.parametrize("history", ["none", "all"])
def test_codexs_subagent(history, machine, api):
    task = {"task_name": "look", "message": api.prompt("sub", SUBAGENTS_WORK), "fork_turns": history}
    steps = [
        CODEX.shell("ls"),
        Step(tool=("collaboration.spawn_agent", task)),
        Step(tool=("collaboration.wait_agent", {})),
    ]
    prompt = api.prompt("work", *steps, Step())
    machine.effortgate(*CODEX.run(), *CODEX.command(prompt, "--enable", "multi_agent_v2"))
    assert len(api.requests_of("sub")) == 1
    assert_billed(machine, only_session())
    assert_unchanged_by_import(machine)


def test_claude_codes_compaction(machine):
    look = CLAUDE_CODE.shell("ls")
    fills_the_context = CLAUDE_CODE.shell("ls", tokens=Tokens(990_000, 200, 0, 0))
    summary = Step(text="<summary>CASE:work</summary>", tokens=SUMMARY_TOKENS)
    session = run_claude_code(machine, look, look, fills_the_context, summary, Step())
    (transcript,) = machine.claude_folder.glob("projects/*/*.jsonl")
    assert "compact_boundary" in transcript.read_text()
    assert (session.status, session.effort) == ("completed", "low")
    assert_billed(machine, session)
    assert_unchanged_by_import(machine)


def test_claude_code_recovers_from_a_full_context(machine):
    session = run_claude_code(machine, CLAUDE_CODE.shell("ls"), PROMPT_TOO_LONG, Step())
    assert session.status == "completed"
    assert_billed(machine, session)


def test_codexs_compaction(machine, api):
    fills_the_context = CODEX.shell("ls", tokens=Tokens(260_000, 200, 0, 0))
    prompt = api.prompt("work", fills_the_context, Step(text="A summary.", tokens=SUMMARY_TOKENS), Step())
    machine.effortgate(*CODEX.run(), *CODEX.command(prompt))
    (rollout,) = machine.codex_folder.glob("sessions/**/*.jsonl")
    assert '"compacted"' in rollout.read_text()
    assert_billed(machine, only_session())


@pytest.mark.parametrize(
    "usage", [{"speed": "fast"}, {"server_tool_use": {"web_search_requests": 3}}], ids=["fast", "searches"]
)
def test_claude_codes_surcharges(usage, machine, api):
    arm = "claude-code:claude-opus-5-6@low"
    for name, step in {"plain": Step(), "surcharged": Step(more_usage=usage)}.items():
        machine.effortgate("run", "--category", name, "--arm", arm, "--", *CLAUDE_CODE.command(api.prompt(name, step)))
        assert_billed(machine, only_session(category=name), api.requests_of(name))
    assert only_session(category="surcharged").cost_usd > 1.5 * only_session(category="plain").cost_usd


def test_codexs_priority_tier(machine, api):
    machine.effortgate(*CODEX.run(), *CODEX.command(api.prompt("work"), "-c", "service_tier=priority"))
    assert api.requests[0].body["service_tier"] == "priority"
    assert_billed(machine, only_session(), usd=2.5 * list_price_of_gpt_5_5(api.requests))


def test_claude_codes_advisor(machine):
    own = {"type": "message", "input_tokens": 1000, "output_tokens": 200}
    advice = {"type": "advisor_message", "model": "claude-opus-5-6", "input_tokens": 50_000, "output_tokens": 5000}
    no_cache = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    usage = {"iterations": [advice | no_cache, own | no_cache]}
    session = run_claude_code(machine, Step(tokens=Tokens(1000, 200, 0, 0), more_usage=usage))
    assert (session.model, tokens_of(session)) == (CLAUDE_CODE.model, Tokens(51_000, 5200, 0, 0))
    assert session.cost_usd == pytest.approx(claude_code_total(machine, session.session_id))


def test_claude_codes_inference_in_the_us(machine, api):
    arm = "claude-code:claude-sonnet-4-6@low"
    prompt = api.prompt("work", Step(more_usage={"inference_geo": "us"}))
    machine.effortgate("run", "--category", "code", "--arm", arm, "--", *CLAUDE_CODE.command(prompt))
    assert_billed(machine, only_session())
    assert_billed(machine, only_session(), usd=1.1 * list_price_of_sonnet_4_6(api.requests))


@pytest.mark.parametrize("command", [["codex", "review"], ["codex", "exec", "review"]], ids=" ".join)
def test_codexs_review(command, machine, api):
    machine.effortgate(*CODEX.run(effort="high"), *command, api.prompt("work"))
    session = only_session()
    assert [(request.model, request.effort) for request in api.requests] == [(CODEX.model, "high")]
    assert (session.model, session.effort, session.effort_source) == (CODEX.model, "high", "transcript")
    assert_billed(machine, session)
    assert_unchanged_by_import(machine)


def subagent_call(client, prompt):
    if client is GPTME:
        return Step(text=f'```ipython\nsubagent("look", "{prompt}")\nsubagent_wait("look")\n```')
    task = {"description": "Look", "prompt": prompt}
    if client is OPENCODE:
        return Step(tool=("task", task | {"subagent_type": "general"}))
    return Step(tool=("task", task | {"name": "look", "agent_type": "general-purpose", "mode": "sync"}))


@pytest.mark.parametrize("client", [GPTME, OPENCODE, COPILOT], ids=str)
def test_a_subagent_is_part_of_its_session(client, machine, api):
    work = Step(text=client.last_reply.text, tokens=SUBAGENTS_WORK.tokens)
    prompt = api.prompt("work", subagent_call(client, api.prompt("sub", work)), client.last_reply)
    flags = ["--tools", "+subagent"] if client is GPTME else []
    machine.effortgate(*client.run(), *client.command(prompt, *flags))
    assert api.requests_of("sub")
    session = only_session()
    assert (session.model, session.effort) == (client.model, "low")
    # gptme asks a small model for its subagent's title, and logs that nowhere.
    requests = [request for request in api.requests if client is not GPTME or request.script != "side"]
    assert_billed(machine, session, requests, usd=list_price_of_sonnet_4_6(requests))
    assert_unchanged_by_import(machine)


@pytest.mark.parametrize("client", [PI, OPENCODE, COPILOT], ids=str)
def test_a_compaction_is_billed(client, machine, api):
    if client is PI:  # it would otherwise keep all of so short a conversation
        (machine.pi_folder / "settings.json").write_text('{"compaction": {"keepRecentTokens": 1}}')
    fills_the_context = client.shell("sleep 2", tokens=Tokens(990_000, 200, 0, 0))
    summary = Step(text="<summary>CASE:work</summary>", tokens=SUMMARY_TOKENS)
    prompt = api.prompt("work", client.shell("ls"), fills_the_context, summary, Step())
    machine.effortgate(*client.run(), *client.command(prompt))
    session = only_session()
    assert any("summar" in str(request.body["messages"][-1]).lower() for request in api.requests[2:])
    assert (session.status, session.effort) == ("completed", "low")
    assert_billed(machine, session)
