"""A session as users see it."""

from datetime import datetime
from typing import TYPE_CHECKING, Literal

from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.rewards import REWARD_SOURCES

Status = Literal["completed", "interrupted", "timeout", "infra_failure"]
CostSource = Literal["reported", "priced", "partial"]
if TYPE_CHECKING:
    RewardSource = str
else:
    RewardSource = Literal[REWARD_SOURCES]


class JournalGrade(Result):
    """What grading found in a session's journal. None of the journal's text is kept."""

    grade: float | None
    deliverables: int
    penalties: list[str]
    assessed: bool
    """Whether there was an Assessment section to take the penalties from."""
    blocked_rate: float
    rubric: str
    """The version of the rubric that made the grade."""
    reason: str | None
    """Why the journal is ungraded."""


class SpentBefore(Result):
    """What a session had spent by its cut. The fields mean what they mean in `Session`."""

    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None
    cost_source: CostSource | None


class Resumption(Result):
    """How a session went on after its cut, which is the end of the work that its reward is about."""

    until: datetime | None
    before: SpentBefore
    """What readouts and routing count."""


class Session(Result):
    """One run of an agent, derived from everything that has been logged or imported about it."""

    session_id: str
    harness: str | None
    """Null only for a reward that is waiting for its session."""
    model: str | None
    """The model that ran, canonical; `mixed`; or null."""
    model_as_found: str | None
    effort: str | None
    """The effort that ran, in lower case; `mixed`; or null."""
    effort_source: Literal["transcript", "declared", "hint"] | None
    selected_model: str | None
    selected_effort: str | None
    """What was asked for."""
    effort_mismatch: bool
    """Whether another effort ran than the one selected or declared."""
    effort_override: str | None
    """The effort that an environment variable forced at launch."""
    arm: str | None
    """The most specific arm that the session updates."""
    category: str
    status: Status
    failure: str | None = None
    """What ended it. The provider's: `quota`, `rate_limit`, `login` or `provider`. The arm's own, which count against
    it: `context`, `output_limit`, `refusal` or `cap`."""
    denied_edits: int = 0
    """Edits that its client refused for lack of a permission, with no person asked."""
    reward: float | None
    """Raw, in [0, 1], from the source of the highest precedence."""
    reward_source: RewardSource | None
    rewards: dict[RewardSource, float]
    """Every source's value."""
    input_tokens: int | None
    """Without cache reads and writes. All four counts include subagents."""
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None
    cost_source: CostSource | None
    """`partial` where the cost lacks a subagent's, a surcharge that has no price, or tokens that were not logged."""
    cost_uncertain: bool = False
    """Whether its log cannot settle the cost, which may then be too low. `notes` says why."""
    unpriced_models: list[str] = []  # noqa: RUF012
    started_at: datetime | None
    ended_at: datetime | None
    duration_s: float | None
    resumed: Resumption | None = None
    """Set if it went on after its reward. Only its tokens and cost then cover the later work."""
    project: str | None
    branch: str | None
    client_version: str | None = None
    """The version of the harness, where its transcript gives one."""
    tags: dict[str, str]
    lessons: list[str]
    """The lessons that were injected."""
    lessons_matched: list[str]
    lessons_withheld: list[str]
    """Lessons on probation that a coin kept out."""
    lessons_on_trial: list[str]
    """Lessons on probation for which a coin was tossed, whichever way it fell."""
    assignment: str | None
    journal_path: str | None
    journal: JournalGrade | None
    guard_verdict: str | None
    """The gravest verdict on any of its checkpoints."""
    running: bool
    """Whether `run` has yet to take its reward."""
    notes: list[str]
    """Caveats on the figures above."""
    deleted: bool
    """Whether its MLflow run was deleted, which keeps it out of all statistics."""
