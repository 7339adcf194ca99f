"""The harnesses that effortgate knows."""

import re

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import plain_name

_HARNESSES = {
    "claude": "claude-code",
    "claudecode": "claude-code",
    "codex": "codex",
    "codexcli": "codex",
}


def canonical_harness(name: str) -> str:
    lowered = plain_name(name).lower()
    if not lowered or ":" in lowered:
        raise InputError(f"harness {quoted(name)} must not be empty or contain ':'")
    return _HARNESSES.get(re.sub(r"[-_ ]", "", lowered), lowered)
