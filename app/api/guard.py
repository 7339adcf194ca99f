"""`guard check`, `verify` and `report`, and the guard that follows one session."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from effortgate.gates.guard.history import Finished, KindReport, history_of, rank_kinds
from effortgate.gates.guard.judging import Checkpoint, History, Judgement, Verification, checked_policy, judge, verify
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.json_lines import first_object, load_document, loads, objects
from effortgate.tracking.basics.names import canonical_harness
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.formats.findings import Problem
from effortgate.tracking.ledger.intake import Intake, find_session
from effortgate.tracking.ledger.ledger import decode_row
from effortgate.tracking.sessions.brief import GUARD_VERDICTS
from effortgate.tracking.sessions.record import Key, Record, stamp_now
from effortgate.tracking.sessions.settings import GuardPolicy
from effortgate.workspace.opening import Workspace, workspace

HISTORY_SESSIONS = 1000
CHECKPOINTS = "guard.checkpoints"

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
        with workspace(home) as opened:
            self._home = opened.home.folder
            self.policy = checked_policy(policy or opened.settings.guard)
            if self._id:
                opened.refuse_demo()
            self._finished = finished_sessions(opened, self._key(opened))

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
        with workspace(self._home) as opened:
            with opened.ledger.transaction():
                key = self._key(opened)
                assert key is not None
                old = opened.ledger.entry(key)
                stored = (old and old.record.get(CHECKPOINTS)) or []
                results = self._extend([Judgement.model_validate(entry) for entry in stored], points)
                if len(self.judgements) > len(stored) or (old and old.record.get("guard.refused")):
                    store_judgements(opened, key, self.judgements)
            opened.sync_later(self._sync and len(self.judgements) > len(stored))
        return results

    def _key(self, opened: Workspace) -> Key | None:
        return Intake(opened.ledger).resolve(self._id, self._harness, stands_alone=True) if self._id else None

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
        with workspace(guard._home) as opened:
            with opened.ledger.transaction():
                records = [entry.record for entry in opened.ledger.entries("session_id = ?", guard._id)]
                under_way = any(record.get(CHECKPOINTS) or record.get("guard.running") for record in records)
                if under_way and (key := guard._key(opened)):
                    _claim(opened, key, {"refused": True})
            opened.sync_later(guard._sync and under_way)
        raise


def store_judgements(opened: Workspace, key: Key, judgements: list[Judgement]) -> None:
    # Of two machines' chains the later is kept, so each alarm is a claim of its own that outlasts its chain.
    alarms = {str(judged.verdict): True for judged in judgements if judged.action != "PROCEED"}
    _claim(opened, key, {"checkpoints": [judged.model_dump() for judged in judgements], "refused": False} | alarms)


def _claim(opened: Workspace, key: Key, claim: Mapping[str, object]) -> None:
    Intake(opened.ledger).add(Record(*key).claim("guard", claim, stamp_now()), latest=True)


def finished_sessions(opened: Workspace, but: Key | None = None) -> list[Finished]:
    """The most recent sessions that have checkpoints and a final outcome, which is never a journal grade."""
    finished = []
    for entry in opened.ledger.entries("guarded AND state = 'live' ORDER BY ended DESC LIMIT ?", HISTORY_SESSIONS):
        row = decode_row(entry.derived)
        if entry.record.key != but and row.reward is not None and row.reward_source != "journal":
            points = [Checkpoint.model_validate(judged["checkpoint"]) for judged in entry.record.get(CHECKPOINTS)]
            finished.append(Finished(points, row.reward))
    return finished


def _entries(path: Path) -> Iterator[tuple[int, Any]]:
    """The items of a JSON Lines file or of a JSON list."""
    try:
        if path.exists() and not path.is_file() and not path.is_dir():  # a pipe can be read only once
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, path.name).write_bytes(path.read_bytes())
                yield from _entries(Path(folder, path.name))
            return
        if first_object(path, lambda _: True, within=1) is None and path.stat().st_size:
            document = next(objects(path), None) and load_document(path)
            yield from enumerate(document if isinstance(document, list) else [document] if document else [], 1)
            return
        for line, item in objects(path):
            if isinstance(item, Problem):
                raise InputError(item.reason, path, line)
            yield line, item
    except OSError as error:
        raise unreadable(error, path) from None


def read_checkpoint(item: object, path: Path | str, line: int) -> Checkpoint:
    try:
        if not isinstance(item, dict):
            raise InputError("the checkpoint is not a JSON object")
        return Checkpoint.read(item)
    except InputError as error:
        raise InputError(error.reason, path, line) from None


def guard_check(
    checkpoints: str | PathLike[str] | Iterable[CheckpointLike],
    *,
    session_id: str | None = None,
    harness: str | None = None,
    policy: GuardPolicy | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> list[Judgement]:
    """Judge one session's checkpoints, from a JSON Lines file or a list. With a session id they are stored."""
    if isinstance(checkpoints, str | PathLike):
        path = Path(checkpoints)
        checkpoints = [read_checkpoint(item, path, line) for line, item in _entries(path)]
        if not checkpoints:
            raise InputError("holds no checkpoint", path)
    return Guard(session_id, harness=harness, policy=policy, sync=sync, home=home).check_all(checkpoints)


def guard_verify(
    receipts: str | PathLike[str] | None = None,
    *,
    session_id: str | None = None,
    harness: str | None = None,
    home: HomeLike = None,
) -> Verification:
    """Recompute a chain: a file of judgements, or the one stored with a session."""
    if (receipts is None) == (session_id is None):
        raise InputError("name either a file of receipts or a session id")
    if receipts is not None:
        entries = [entry for _, entry in _entries(Path(receipts))]
    else:
        with workspace(home) as opened:
            found = find_session(
                opened.ledger, values.text(session_id, "session id"), harness and canonical_harness(harness)
            )
        entries = found.record.get(CHECKPOINTS)
    if not entries:
        raise InputError("there is no checkpoint to verify", receipts)
    return verify(entries)


def guard_report(*, home: HomeLike = None) -> list[KindReport]:
    """Kinds of checkpoint, ranked by how well they predict the final outcome."""
    with workspace(home) as opened:
        return rank_kinds(finished_sessions(opened), opened.settings.guard)
