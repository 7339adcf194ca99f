"""The part of a session that statistics read, in a form that decodes 200,000 at a time."""

from datetime import datetime

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.names import MIXED, is_known
from effortgate.tracking.basics.rewards import Rewards

GUARD_VERDICTS = {
    "NO_INTERMEDIATE_REWARD": "PROCEED",
    "REWARD_ALIGNED": "PROCEED",
    "CHECKPOINT_HOARDING": "FLAG",
    "PROXY_DRIFT_DETECTED": "FLAG",
    "LOCAL_OPTIMUM_LOCKED": "HALT",
}
"""Each verdict on a checkpoint with its directive, from the mildest to the gravest."""


class JournalBrief(Struct, frozen=True, gc=False):
    grade: float | None
    deliverables: int
    penalties: tuple[str, ...] = ()
    assessed: bool = True
    rubric: str = ""


class SpentBrief(Struct, frozen=True, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    cost_source: str | None = None


class ResumptionBrief(Struct, frozen=True, gc=False):
    before: SpentBrief


class SessionBrief(Struct, gc=False):
    """The fields mean what they mean in `Session`, but the tokens and cost of a resumed one stop at its cut."""

    session_id: str
    harness: str
    model: str | None = None
    effort: str | None = None
    effort_source: str | None = None
    selected_model: str | None = None
    selected_effort: str | None = None
    effort_mismatch: bool = False
    effort_override: str | None = None
    category: str = "uncategorized"
    status: str = "completed"
    reward: float | None = None
    reward_source: str | None = None
    rewards: Rewards = Rewards()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    ended_at: datetime | None = None
    duration_s: float | None = None
    tags: dict[str, str] = {}
    lessons: tuple[str, ...] = ()
    lessons_withheld: tuple[str, ...] = ()
    lessons_on_trial: tuple[str, ...] = ()
    assignment: str | None = None
    journal_path: str | None = None
    journal: JournalBrief | None = None
    guard_verdict: str | None = None
    running: bool = False
    deleted: bool = False
    cost_source: str | None = None
    failure: str | None = None
    denied_edits: int = 0
    resumed: ResumptionBrief | None = None
    client_version: str | None = None
    cost_uncertain: bool = False

    def __post_init__(self) -> None:
        if self.resumed is not None:
            for name, value in msgspec.structs.asdict(self.resumed.before).items():
                setattr(self, name, value)

    @property
    def flagged(self) -> bool:
        """Whether the guard flagged or halted any of its checkpoints."""
        return self.guard_verdict is not None and GUARD_VERDICTS.get(self.guard_verdict) != "PROCEED"

    @property
    def model_gap(self) -> str | None:
        """Why the model that ran is not known."""
        if is_known(self.model):
            return None
        return "mixed_model" if self.model == MIXED else "unknown_model"

    @property
    def effort_gap(self) -> str | None:
        """Why the effort that ran is not known."""
        if not is_known(self.effort):
            return "mixed_effort" if self.effort == MIXED else "unknown_effort"
        return "hint_only" if self.effort_source == "hint" else None

    @property
    def gap(self) -> str | None:
        """The first reason why no effort experiment could count this session."""
        if self.status == "infra_failure":
            return "infra_failure"
        if unknown := self.model_gap or self.effort_gap:
            return unknown
        if self.reward is None:
            return "no_reward"
        return "undated" if self.ended_at is None else None


decode_brief = msgspec.json.Decoder(SessionBrief).decode
