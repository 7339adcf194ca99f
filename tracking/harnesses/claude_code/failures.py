"""Whose failure it was when a Claude Code turn ends on an error, and which refused tool calls were edits."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from effortgate.tracking.harnesses.claude_code.rows import Message, Row
from effortgate.tracking.harnesses.error_messages import own_failure_in, quota_in
from effortgate.tracking.harnesses.threads import LOGIN, OUTPUT_LIMIT, PROVIDER, QUOTA, RATE_LIMIT, REFUSAL, Ending

_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_MODES_THAT_EDIT = ("acceptEdits", "auto", "bypassPermissions")


def ending_of_error(row: Row, message: Message) -> Ending:
    """For a row with `isApiErrorMessage`. Older versions give nothing but its text."""
    text = bytes(memoryview(message.content)[:1000]).decode(errors="replace")
    if message.stop_reason == "refusal":
        return REFUSAL
    if row.error == "max_output_tokens":
        return OUTPUT_LIMIT
    if row.error == "billing_error":
        return QUOTA
    if row.error == "rate_limit" or row.api_error_status == 429:
        return quota_in(text) or RATE_LIMIT
    if row.error == "authentication_failed" or row.api_error_status in (401, 403):
        return LOGIN
    if row.error == "server_error":
        return PROVIDER
    return own_failure_in(text) or quota_in(text) or PROVIDER


def is_denied_edit(result: Message, latest_replies: Iterable[Raw], permission_mode: str | None) -> bool:
    """For the result of a tool call that was refused. A shell command counts where the mode allows no edit at all."""
    refused_ids = [block.get("tool_use_id") for block in _blocks(result.content)]
    for reply in latest_replies:
        for block in _blocks(reply):
            if block.get("type") == "tool_use" and block.get("id") in refused_ids:
                is_shell = block.get("name") == "Bash"
                return block.get("name") in _EDITING_TOOLS or (is_shell and permission_mode not in _MODES_THAT_EDIT)
    return permission_mode not in _MODES_THAT_EDIT


def _blocks(content: Raw) -> list[dict[str, Any]]:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(content, type=list[dict[str, Any]])
    return []
