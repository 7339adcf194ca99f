"""Codex CLI."""

from effortgate.tracking.harnesses.harness import Harness

HARNESS = Harness("codex", "Codex", __name__, program="codex", spellings=("codex-cli",), input_includes_cache=True)
