"""The fields of a Claude Code transcript's rows that are read. Text stays undecoded, as `Raw`.

The common fields are declared in the order in which they are written, as the decoder then finds each at once.
"""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct, field

from effortgate.tracking.harnesses.threads import Cost, Count


class CacheSplit(Struct, gc=False):
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class ServerTools(Struct, gc=False):
    web_search_requests: Count = None


class Tokens(Struct, gc=False):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_creation: CacheSplit | None = None


class Iteration(Tokens, gc=False):
    """One of the requests that the provider made to produce a reply."""

    type: str | None = None
    model: str | None = None


class Usage(Tokens, gc=False):
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    server_tool_use: ServerTools | None = None
    iterations: list[Iteration] | None = None


class Level(Struct, gc=False):
    level: str | float | None = None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    effort: Level | str | float | None = None
    stop_reason: str | None = None
    content: Raw = Raw()


class OutputConfig(Struct, gc=False):
    effort: str | float | None = None


class Parameters(Struct, gc=False):
    model: str | None = None
    output_config: OutputConfig | None = None


class ModelUsage(Struct, gc=False, rename="camel"):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    web_search_requests: Count = None
    cost_usd: Cost = field(name="costUSD", default=None)


class Attachment(Struct, gc=False):
    type: str | None = None
    total: Any = None


class Worktree(Struct, gc=False, rename="camel"):
    worktree_path: str | None = None


class Progress(Struct, gc=False):
    message: "Row | str | None" = None
    """A subagent's row, as it is shown while the subagent works."""


class Row(Struct, gc=False, rename="camel"):
    is_sidechain: bool | None = None
    cwd: str | None = None
    session_id: str | None = None
    git_branch: str | None = None
    version: Any = None
    message: Message | None = None
    type: str | None = None
    timestamp: datetime | None = None
    agent_id: str | None = None
    forked_from: Raw = Raw()
    # A reply
    effort: Level | str | float | None = None
    request_ref: str | None = None
    is_api_error_message: bool | None = None
    error: Any = None
    api_error_status: Any = None
    # A prompt, or a tool's result
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    permission_mode: str | None = None
    tool_denial_kind: Any = None
    tool_denial_by_person: Any = None
    # A request
    id: Any = None
    params: Parameters | None = None
    query_source: str | None = None
    # Claude Code's own total
    total_cost_usd: Cost = field(name="totalCostUSD", default=None)
    model_usage: dict[str, ModelUsage] | None = None
    has_unknown_model_cost: bool | None = None
    start_time: Any = None
    # Other rows
    data: Progress | None = None
    attachment: Attachment | None = None
    worktree_session: Worktree | None = None
