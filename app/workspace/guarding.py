"""The guard that follows one session, and stores its chain of judgements."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from effortgate.gates.guard.history import Finished, history_of
from effortgate.gates.guard.judging import Checkpoint, History, Judgement, checked_policy, judge
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.json_lines import loads
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.brief import GUARD_VERDICTS, decode_brief
from effortgate.tracking.sessions.record import Record, SessionKey, stamp_now
from effortgate.tracking.sessions.settings import GuardPolicy
from effortgate.workspace.opening import Workspace, open_workspace

HISTORY_SESSIONS = 1000


CheckpointLike = Checkpoint | Mapping[str, Any]


class Guard:
    """Judges one session's checkpoints in turn. With a session id it stores them, continuing any earlier chain."""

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
        self._sync, self._histories = sync, dict[str | None, History]()
        with open_workspace(home) as workspace:
            self._home = workspace.home.folder
            self.policy = checked_policy(policy or workspace.settings.guard)
            if self._id:
                workspace.refuse_demo()
            self._finished = finished_sessions(workspace, self._key(workspace))

    @property
    def verdict(self) -> str | None:
        """The gravest so far."""
        return max((judged.verdict for judged in self.judgements), key=list(GUARD_VERDICTS).index, default=None)

    def check(self, checkpoint: CheckpointLike) -> Judgement:
        return self.check_all([checkpoint])[0]

    def check_all(self, checkpoints: Iterable[CheckpointLike]) -> list[Judgement]:
        """All of them or, if one is faulty, none. A checkpoint that was judged before keeps its judgement."""
        points = [Checkpoint.read(checkpoint) for checkpoint in checkpoints]
        if self._id is None:
            return self._extend(self.judgements, points)
        with open_workspace(self._home) as workspace:
            with workspace.ledger.transaction():
                key = self._key(workspace)
                assert key is not None
                old = workspace.ledger.entry(key)
                stored = (old and old.record.guard.get("checkpoints", [])) or []
                results = self._extend([Judgement.model_validate(entry) for entry in stored], points)
                if len(self.judgements) > len(stored) or (old and old.record.guard.get("refused")):
                    store_judgements(workspace, key, self.judgements)
            workspace.sync_later(self._sync and len(self.judgements) > len(stored))
        return results

    def _key(self, workspace: Workspace) -> SessionKey | None:
        return Intake(workspace.ledger).key_for(self._id, self._harness, stands_alone=True) if self._id else None

    def _extend(self, earlier: list[Judgement], points: list[Checkpoint]) -> list[Judgement]:
        chain = {judged.checkpoint_id: judged for judged in earlier}
        for point in points:
            if (held := chain.get(point.checkpoint_id)) and held.checkpoint != point:
                raise InputError(f"checkpoint {quoted(point.checkpoint_id)} was already judged with other values")
            if point.kind not in self._histories:
                self._histories[point.kind] = history_of(self._finished, point.kind, self.policy)
            chain[point.checkpoint_id] = held or judge(
                point, self.policy, list(chain.values()), self._histories[point.kind]
            )
        self.judgements = list(chain.values())
        return [chain[point.checkpoint_id] for point in points]


def check_line(guard: Guard, line: bytes, source: str, number: int) -> Judgement:
    """One line of a stream. After a faulty one the final progress is unknown, until a sound one follows."""
    try:
        try:
            item = loads(line)
        except ValueError:
            raise InputError("the line is cut off or is not JSON", source, number) from None
        return guard.check(read_checkpoint(item, source, number))
    except InputError:
        with open_workspace(guard._home) as workspace:
            with workspace.ledger.transaction():
                records = [entry.record for entry in workspace.ledger.entries_named(guard._id or "")]
                under_way = any(
                    record.guard.get("checkpoints", []) or record.guard.get("running") for record in records
                )
                if under_way and (key := guard._key(workspace)):
                    _claim(workspace, key, {"refused": True})
            workspace.sync_later(guard._sync and under_way)
        raise


def store_judgements(workspace: Workspace, key: SessionKey, judgements: list[Judgement]) -> None:
    # Of two machines' chains the later is kept, so each alarm is a claim of its own that outlasts its chain.
    alarms = {str(judged.verdict): True for judged in judgements if judged.action != "PROCEED"}
    _claim(workspace, key, {"checkpoints": [judged.model_dump() for judged in judgements], "refused": False} | alarms)


def _claim(workspace: Workspace, key: SessionKey, claim: Mapping[str, object]) -> None:
    Intake(workspace.ledger).add(Record(*key).claim("guard", claim, stamp_now()), latest=True)


def finished_sessions(workspace: Workspace, but: SessionKey | None = None) -> list[Finished]:
    """The most recent sessions that have checkpoints and a final outcome, which is never a journal grade."""
    finished = []
    for entry in workspace.ledger.latest_guarded(HISTORY_SESSIONS):
        row = decode_brief(entry.derived)
        if entry.record.key != but and row.reward is not None and row.reward_source != "journal":
            points = [
                Checkpoint.model_validate(judged["checkpoint"]) for judged in entry.record.guard.get("checkpoints", [])
            ]
            finished.append(Finished(points, row.reward))
    return finished


def read_checkpoint(item: object, path: Path | str, line: int) -> Checkpoint:
    try:
        if not isinstance(item, dict):
            raise InputError("the checkpoint is not a JSON object")
        return Checkpoint.read(item)
    except InputError as error:
        raise InputError(error.reason, path, line) from None
