"""What a session should say, from two witnesses that are not effortgate: the mock, and the client's own bill."""

import json
import sqlite3
from contextlib import closing

import pytest

from clients.mock_api import Tokens

GPT_5_5_USD_PER_MILLION = Tokens(input=5, output=30, cache_read=0.5, cache_write=0)
SONNET_4_6_USD_PER_MILLION = Tokens(input=3, output=15, cache_read=0.3, cache_write=3.75)


def tokens_served(requests):
    billed = [request.tokens for request in requests if request.tokens]
    return Tokens(*(sum(getattr(tokens, kind) for tokens in billed) for kind in Tokens._fields))


def tokens_of(session):
    return Tokens(session.input_tokens, session.output_tokens, session.cache_read_tokens, session.cache_write_tokens)


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def claude_code_total(machine, session_id):
    """The last total that Claude Code wrote. A fork's includes what it inherited."""
    (path,) = machine.claude_folder.glob(f"projects/*/{session_id}.jsonl")
    return [row["totalCostUSD"] for row in rows_of(path) if row["type"] == "cost-state"][-1]


def gptme_total(machine, session_id):
    rows = rows_of(machine.gptme_folder / session_id / "conversation.jsonl")
    return sum(row.get("metadata", {}).get("cost", 0) for row in rows)


def pi_total(machine, session_id):
    """The sum that Pi's footer shows. A fork's includes what it inherited."""
    (path,) = machine.pi_folder.glob(f"sessions/*/*_{session_id}.jsonl")
    spenders = [row.get("message", row) for row in rows_of(path)]
    return sum(spender["usage"]["cost"]["total"] for spender in spenders if "usage" in spender)


def opencode_total(machine, session_id):
    """What OpenCode has added up for a session and its subagents. A fork's includes what it inherited."""
    with closing(sqlite3.connect(machine.opencode_database)) as db:
        return db.execute("SELECT sum(cost) FROM session WHERE ? IN (id, parent_id)", (session_id,)).fetchone()[0]


OWN_TOTALS = {"claude-code": claude_code_total, "gptme": gptme_total, "pi": pi_total, "opencode": opencode_total}


def list_price(requests, usd_per_million):
    return sum(count * price for count, price in zip(tokens_served(requests), usd_per_million, strict=True)) / 1e6


def list_price_of_gpt_5_5(requests):
    """Codex writes no bill."""
    return list_price(requests, GPT_5_5_USD_PER_MILLION)


def list_price_of_sonnet_4_6(requests):
    """Nor does Copilot CLI, in dollars."""
    return list_price(requests, SONNET_4_6_USD_PER_MILLION)


def assert_billed(machine, session, requests=None, usd=None):
    """The session has the tokens of these requests (by default all), and costs `usd` (by default its client's bill)."""
    requests = machine.api.requests if requests is None else requests
    assert any(request.tokens for request in requests), "the client made no request that was billed"
    assert tokens_of(session) == tokens_served(requests)
    if usd is None and session.harness in OWN_TOTALS:
        usd = OWN_TOTALS[session.harness](machine, session.session_id)
    elif usd is None and session.harness == "copilot":
        usd = list_price_of_sonnet_4_6(requests)
    elif usd is None:
        usd = list_price_of_gpt_5_5(requests)
    assert usd > 0
    assert session.cost_usd == pytest.approx(usd)
    assert session.cost_source != "partial"
    may_lack_a_reply = session.harness in ("gptme", "opencode") and session.status in ("timeout", "interrupted")
    assert session.cost_uncertain == may_lack_a_reply, session.notes
