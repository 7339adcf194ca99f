"""The fields of a Codex rollout's rows that are read. Their shapes vary by version, so most are untyped."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct

from effortgate.tracking.harnesses.threads import Count

Counts = tuple[int, int, int, int]
"""Tokens of the whole prompt, read from the cache, written to it, and of the output."""


class Tokens(Struct, gc=False):
    input_tokens: Count = None
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    output_tokens: Count = None

    @property
    def counts(self) -> Counts:
        return (
            self.input_tokens or 0,
            self.cached_input_tokens or 0,
            self.cache_write_input_tokens or 0,
            self.output_tokens or 0,
        )


class Info(Struct, gc=False):
    total_token_usage: Tokens | None = None
    last_token_usage: Tokens | None = None


class Item(Struct, gc=False):
    type: Any = None
    status: Any = None


class Payload(Struct, gc=False):
    type: str | None = None
    id: Any = None
    timestamp: Any = None
    cwd: Any = None
    git: Any = None
    source: Any = None
    forked_from_id: Any = None
    parent_thread_id: Any = None
    model: Any = None
    effort: Any = None
    collaboration_mode: Any = None
    info: Info | None = None
    usage: Tokens | None = None
    response_id: Any = None
    error: Any = None
    history_base: Any = None
    subagent_history_start_ordinal: Any = None
    thread_settings: Any = None
    action: Any = None
    sandbox_policy: Any = None
    output: Raw = Raw()
    item: Item | None = None


class Row(Struct, gc=False):
    type: str | None = None
    timestamp: datetime | None = None
    ordinal: Any = None
    payload: Payload | None = None


def dig(value: Any, *keys: str) -> Any:
    """What lies under a path of keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str | None:
    found = dig(value, *keys)
    return found if isinstance(found, str) and found else None
