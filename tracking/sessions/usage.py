"""What a record keeps of a transcript: each thread's usage, added up."""

from typing import NamedTuple

from msgspec import Struct


class Usage(Struct, array_like=True, gc=False):
    """The tokens that one thread spent on one model at one effort.

    Records store its fields by position, so a new one goes last, with a default.
    """

    model: str | None
    effort: str | None
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that was written for an hour."""
    reported_cost: float | None = None
    list_cost: float | None = None
    """Priced call by call, because long prompts cost more per token."""
    variant: str | None = None
    """What made it dearer or cheaper than standard, such as `speed=fast` or `service_tier=priority`."""
    searches: int = 0
    """Web searches, which are billed by the request."""
    aside: bool = False
    """Whether it was spent beside the work, as by an advisor, and so says nothing of the session's arm."""
    after_bill: bool = False
    """Whether it was spent after the client last stated its own total."""

    @property
    def is_empty(self) -> bool:
        spent = self.input or self.output or self.cache_read or self.cache_write or self.searches
        return not spent and self.reported_cost is None


class ThreadVersion(NamedTuple):
    """How much of a thread was seen."""

    calls: int
    tokens: int
    ended_ms: int
    rebilled: int
    """How often the same calls were billed anew."""

    def saw_the_same(self, other: "ThreadVersion") -> bool:
        return (self.calls, self.tokens, self.ended_ms) == (other.calls, other.tokens, other.ended_ms)


class Thread(Struct, omit_defaults=True):
    """The main conversation of a transcript, or one subagent's."""

    version: ThreadVersion
    main: bool
    usage: list[Usage]
    started_at: str | None = None
    ended_at: str | None = None
    status: str | None = None
    project: str | None = None
    branch: str | None = None
    metered: bool = True
    """False where the usage serves only to attribute model and effort."""
    missing_parent: str | None = None
    """Set for a fork whose inherited history cannot be told from its own work yet."""
    reader: int = 0
    """The version of the readers that it came from. It may count fewer calls than an earlier one did."""
    bill: list[Usage] | None = None
    """The client's own total for the whole session, by model, less what a fork inherits."""
    billed_until: str | None = None
    bill_is_shared: bool = False
    """Set for a fork whose client's total includes an unknown part of its parent's."""
    failure: str | None = None
    denied_edits: int = 0
    lessons: list[str] = []
    """Those that the harness injected by itself."""
    at_cut: "Thread | None" = None
    """The thread as it was at its session's cut, if it went on afterwards."""
