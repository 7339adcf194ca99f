"""Whose failure it was when a Claude Code thread ends badly."""

from msgspec import Raw

_INTERRUPTION = b'"[Request interrupted by user'


def status_of(ended_on_api_error: bool, unanswered_prompt: Raw | None) -> str:
    """A thread's status. `unanswered_prompt` is the content of its last user row, if no reply followed that."""
    if ended_on_api_error:
        return "infra_failure"
    if unanswered_prompt is not None and _INTERRUPTION in bytes(memoryview(unanswered_prompt)[:80]):
        return "interrupted"
    return "completed"
