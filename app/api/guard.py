"""`guard check`, `verify` and `report`, and the guard that follows one session."""

import tempfile
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from effortgate.gates.guard.history import KindReport, rank_kinds
from effortgate.gates.guard.judging import Judgement, Verification, verify
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.json_lines import first_object, load_document, objects
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.lookup import find_session
from effortgate.tracking.sessions.settings import GuardPolicy
from effortgate.workspace.guarding import (
    CheckpointLike,
    Guard,
    finished_sessions,
    read_checkpoint,
)
from effortgate.workspace.opening import open_workspace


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
            if isinstance(item, Notice):
                raise InputError(item.reason, path, line)
            yield line, item
    except OSError as error:
        raise unreadable(error, path) from None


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
        with open_workspace(home) as workspace:
            found = find_session(
                workspace.ledger, values.text(session_id, "session id"), harness and canonical_harness(harness)
            )
        entries = found.record.guard.get("checkpoints", [])
    if not entries:
        raise InputError("there is no checkpoint to verify", receipts)
    return verify(entries)


def guard_report(*, home: HomeLike = None) -> list[KindReport]:
    """Kinds of checkpoint, ranked by how well they predict the final outcome."""
    with open_workspace(home) as workspace:
        return rank_kinds(finished_sessions(workspace), workspace.settings.guard)
