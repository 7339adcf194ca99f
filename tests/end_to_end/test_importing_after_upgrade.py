"""Importing the same files again after an upgrade doubles nothing, and corrects what was read wrongly.

`cases-format-1.db.xz` is the ledger that commit 8d10ad4 made of the simulated files in tests/fixtures/cases.
"""

import gzip
import lzma
from pathlib import Path

import effortgate
from support import prompt, reply, write

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = """
claude-advisor claude-bedrock-opus-id claude-fast-mode claude-gateway-same-id codex-auto-review codex-compaction
codex-priority-tier codex-rollout-segments gptme-fork harbor-claude-native-log harbor-claude-subagent
harbor-cost-only-in-result harbor-no-trajectory harbor-unknown-session-id
"""
FIGURES = {"model", "effort", "status", "reward", "input_tokens", "output_tokens", "cache_read_tokens", "cost_usd"}


def figures(home):
    return {(s.harness, s.session_id): s.model_dump(include=FIGURES) for s in effortgate.sessions(home=home)}


def test_a_released_home_ends_up_like_a_new_one(home, tmp_path):
    write(home / "mlruns/ledger.db", lzma.decompress((FIXTURES / "cases-format-1.db.xz").read_bytes()))
    assert len(effortgate.sessions()) == 18
    for case in CASES.split():
        for target in (home, tmp_path / "new"):
            effortgate.import_(FIXTURES / "cases" / case / "input", home=target)
    assert figures(home) == figures(tmp_path / "new")


def test_format_2_knows_its_table_without_ids_and_its_resumed_session(home):
    write(home / "mlruns/ledger.db", gzip.decompress((FIXTURES / "format-2/mlruns/ledger.db.gz").read_bytes()))
    before = effortgate.sessions()
    table = write("no-ids.csv", "model,effort,reward\ngpt-5.5,low,1\ngpt-5.5,low,1\ngpt-5.5,high,0\n")
    turns = [prompt("went-on", 10), reply("went-on", "w1", 11, output=20)]
    turns += [prompt("went-on", 60), reply("went-on", "w2", 61, output=500)]
    assert effortgate.import_([table, write("went-on.jsonl", turns)]).unchanged == 4
    assert effortgate.sessions() == before
