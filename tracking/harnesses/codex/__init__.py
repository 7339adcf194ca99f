"""Codex CLI."""

from effortgate.tracking.harnesses.harness import Harness

HARNESS = Harness(
    "codex",
    "Codex",
    __name__,
    program="codex",
    spellings=("codex-cli",),
    folder_variables=("CODEX_HOME", "HOME"),
    input_includes_cache=True,
)
