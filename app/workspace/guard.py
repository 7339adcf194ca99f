"""The guard that follows one session, and stores its chain of judgements."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from effortgate.gates.guard import (
    Checkpoint,
    CheckpointHistory,
    FinishedSession,
    Judgement,
    checked_policy,
    history_of,
    judge,
)
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.json_lines import loads
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.brief import GUARD_VERDICTS, decode_brief
from effortgate.tracking.sessions.record import Guarded, Record, SessionKey, stamp_now
from effortgate.tracking.sessions.settings import GuardPolicy
from effortgate.workspace.opening import Workspace, open_workspace

HISTORY_SESSIONS = 1000
"""How many finished sessions the guard learns from."""
CheckpointLike = Checkpoint | Mapping[str, Any]


class Guard:
    """Judges one session's checkpoints in turn. With a session id it stores them, continuing any earlier chain.

    Args:
        session_id: Store the judgements with this session.
        harness: The session's, where its id alone does not say.
        policy: The thresholds. By default the settings' `guard`.
        sync: Whether to update MLflow after each checkpoint.
        home: The home folder.

    Example:
        guard = effortgate.Guard("my-session")
        point = {"checkpoint_id": "tests", "reward": 0.5, "progress": 0.5, "cost": 1, "forecloses": False}
        assert guard.check(point).action == "PROCEED"
    """

    def __init__(
        self,
        session_id: str | None = None,
        *,
        harness: str | None = None,
        policy: GuardPolicy | None = None,
        sync: bool = True,
        home: HomeLike = None,
    ) -> None:
        self.judgements: list[Judgement] = []
        self._id = values.text(session_id, "session id") if session_id else None
        self._harness = canonical_harness(values.text(harness, "harness")) if harness else None
        self._sync = sync
        self._histories: dict[str | None, CheckpointHistory] = {}
        with open_workspace(home) as workspace:
            self._home = workspace.home.folder
            self.policy = checked_policy(policy or workspace.settings.guard)
            key = None
            if self._id:
                workspace.home.refuse_demo()
                key = self._key(workspace, self._id)
            self._finished = finished_sessions(workspace, but=key)

    @property
    def verdict(self) -> str | None:
        """The gravest verdict so far."""
        mildest_first = list(GUARD_VERDICTS)
        return max((judgement.verdict for judgement in self.judgements), key=mildest_first.index, default=None)

    def check(self, checkpoint: CheckpointLike) -> Judgement:
        """Judge the next checkpoint."""
        return self.check_all([checkpoint])[0]

    def check_all(self, checkpoints: Iterable[CheckpointLike]) -> list[Judgement]:
        """Judge all of these or, if one is faulty, none. A checkpoint that was judged before keeps its judgement."""
        points = [Checkpoint.read(checkpoint) for checkpoint in checkpoints]
        if self._id is None:
            return self._extend(self.judgements, points)
        with open_workspace(self._home) as workspace:
            with workspace.ledger.transaction():
                key = self._key(workspace, self._id)
                entry = workspace.ledger.entry(key)
                guarded = entry.record.guard if entry else Guarded()
                stored = [Judgement.model_validate(judgement) for judgement in guarded.get("checkpoints") or []]
                results = self._extend(stored, points)
                has_grown = len(self.judgements) > len(stored)
                if has_grown or guarded.get("refused"):
                    store_judgements(workspace, key, self.judgements)
            workspace.sync_later(self._sync and has_grown)
        return results

    def record_refusal(self) -> None:
        """Store that a checkpoint could not be read. The final progress is then unknown, until a sound one follows."""
        if self._id is None:
            return
        with open_workspace(self._home) as workspace:
            with workspace.ledger.transaction():
                claims = [entry.record.guard for entry in workspace.ledger.entries_named(self._id)]
                under_way = any(guarded.get("checkpoints") or guarded.get("running") for guarded in claims)
                if under_way:
                    _claim(workspace, self._key(workspace, self._id), Guarded(refused=True))
            workspace.sync_later(self._sync and under_way)

    def _key(self, workspace: Workspace, session_id: str) -> SessionKey:
        return Intake(workspace.ledger).key_for(session_id, self._harness, stands_alone=True)

    def _extend(self, earlier: list[Judgement], points: list[Checkpoint]) -> list[Judgement]:
        """Continue a chain with these checkpoints, and return the judgement on each."""
        chain = {judgement.checkpoint_id: judgement for judgement in earlier}
        for point in points:
            judged_before = chain.get(point.checkpoint_id)
            if judged_before is None:
                chain[point.checkpoint_id] = judge(point, self.policy, list(chain.values()), self._history(point.kind))
            elif judged_before.checkpoint != point:
                raise InputError(f"checkpoint {quoted(point.checkpoint_id)} was already judged with other values")
        self.judgements = list(chain.values())
        return [chain[point.checkpoint_id] for point in points]

    def _history(self, kind: str | None) -> CheckpointHistory:
        if kind not in self._histories:
            self._histories[kind] = history_of(self._finished, kind, self.policy)
        return self._histories[kind]


def check_line(guard: Guard, line: bytes, source: str, number: int) -> Judgement:
    """Judge one line of a stream. A faulty line is recorded as a refusal, and raises InputError."""
    try:
        try:
            item = loads(line)
        except ValueError:
            raise InputError("the line is cut off or is not JSON", source, number) from None
        return guard.check(checkpoint_at(item, source, number))
    except InputError:
        guard.record_refusal()
        raise


def checkpoint_at(item: object, source: Path | str, line: int) -> Checkpoint:
    """The checkpoint in a decoded line. A fault is named with its place."""
    if not isinstance(item, dict):
        raise InputError("the checkpoint is not a JSON object", source, line)
    try:
        return Checkpoint.read(item)
    except InputError as error:
        raise InputError(error.reason, source, line) from None


def store_judgements(workspace: Workspace, key: SessionKey, judgements: list[Judgement]) -> None:
    """Store a session's whole chain."""
    chain = Guarded(checkpoints=[judgement.model_dump() for judgement in judgements], refused=False)
    # Of two machines' chains the later is kept, so each alarm is a claim of its own that outlasts its chain.
    alarms = {str(judgement.verdict): True for judgement in judgements if judgement.action != "PROCEED"}
    _claim(workspace, key, {**chain, **alarms})


def _claim(workspace: Workspace, key: SessionKey, claim: Mapping[str, object]) -> None:
    Intake(workspace.ledger).add(Record(*key).claim("guard", claim, stamp_now()), latest=True)


def finished_sessions(workspace: Workspace, but: SessionKey | None = None) -> list[FinishedSession]:
    """The most recent sessions that have checkpoints and a final outcome, which is never a journal grade."""
    finished = []
    for entry in workspace.ledger.latest_guarded(HISTORY_SESSIONS):
        session = decode_brief(entry.derived)
        if entry.record.key == but or session.reward is None or session.reward_source == "journal":
            continue
        judgements = entry.record.guard.get("checkpoints", [])
        checkpoints = [Checkpoint.model_validate(judgement["checkpoint"]) for judgement in judgements]
        finished.append(FinishedSession(checkpoints, session.reward))
    return finished
