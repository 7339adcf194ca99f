"""Typed views of a record's claims, one for each origin. The keys here are stored, so they never change."""

from typing import Any, NamedTuple, TypedDict


class Stated(TypedDict, total=False):
    """What a user or a table states, as `values.checked` leaves it. Tags lie beside these, as `tag.NAME`."""

    model: str
    effort: str
    selected_effort: str
    effort_override: str
    category: str
    status: str
    reward: float
    reward_check: float
    reward_checkpoints: float
    reward_journal: float
    blocked_rate: float
    cost_usd: float
    duration_s: float
    started_at: str
    ended_at: str
    lessons: list[str]
    journal_path: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class Assigned(TypedDict, total=False):
    """What was chosen for a session before it ran. Tags lie beside these, as `tag.NAME`."""

    id: str
    category: str | None
    model: str
    effort: str | None
    lessons: list[str]
    lessons_matched: list[str]
    lessons_withheld: list[str]
    lessons_on_trial: list[str]


class Filled(TypedDict, total=False):
    """What stands in where no other origin says anything."""

    category: str
    ended_at: str
    cut_at: str


class GradingResult(TypedDict):
    """The fields of `JournalGrade`."""

    grade: float | None
    deliverables: int
    penalties: list[str]
    assessed: bool
    blocked_rate: float
    rubric: str
    reason: str | None


class Grading(TypedDict):
    """A journal's grade, and which journal it was."""

    path: str
    fingerprint: str
    session_id: str | None
    category: str | None
    result: GradingResult


class Guarded(TypedDict, total=False):
    """What the guard knows. Each verdict that raised an alarm lies beside these, under its own name."""

    checkpoints: list[dict[str, Any]]
    """The chain of judgements."""
    refused: bool
    """Whether the last checkpoint could not be read."""
    running: bool


class Claims(NamedTuple):
    """All of a record's claims."""

    stated: Stated
    """What a table states, overruled by what `log` or `run` did."""
    assigned: Assigned
    filled: Filled
    grading: Grading | None
    guard: Guarded
