"""`guard check`, `verify` and `report`."""

import tempfile
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import IO, Any

from effortgate.gates.guard import Judgement, KindReport, Verification, rank_kinds, verify
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.json_lines import MAX_LINE_BYTES, first_object, load_document, objects
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.intake import find_session
from effortgate.tracking.sessions.settings import GuardPolicy
from effortgate.workspace.guard import CheckpointLike, Guard, check_line, checkpoint_at, finished_sessions
from effortgate.workspace.opening import open_workspace


def guard_check(
    checkpoints: str | PathLike[str] | Iterable[CheckpointLike],
    *,
    session_id: str | None = None,
    harness: str | None = None,
    policy: GuardPolicy | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> list[Judgement]:
    """Judge one session's checkpoints.

    Args:
        checkpoints: A file of JSON Lines or of one JSON list, or the checkpoints themselves.
        session_id: Store the judgements with this session.
        harness: The session's, where its id alone does not say.
        policy: The thresholds. By default the settings' `guard`.
        sync: Whether to update MLflow afterwards.
        home: The home folder.

    Example:
        judgements = effortgate.guard_check("checkpoints.jsonl", session_id="my-session")
    """
    if isinstance(checkpoints, str | PathLike):
        path = Path(checkpoints)
        checkpoints = [checkpoint_at(item, path, line) for line, item in _numbered_items(path)]
        if not checkpoints:
            raise InputError("holds no checkpoint", path)
    return Guard(session_id, harness=harness, policy=policy, sync=sync, home=home).check_all(checkpoints)


def check_stream(guard: Guard, stream: IO[bytes], source: str) -> Iterator[Judgement]:
    """Judge each line as it comes. `source` is for naming a fault."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), 1):
        if line.strip():
            yield check_line(guard, line, source, number)
    if not guard.judgements:
        raise InputError("holds no checkpoint", source)


def guard_verify(
    receipts: str | PathLike[str] | None = None,
    *,
    session_id: str | None = None,
    harness: str | None = None,
    home: HomeLike = None,
) -> Verification:
    """Recompute a chain of judgements, and say whether it holds.

    Args:
        receipts: A file of judgements, as `guard check --json` or `--jsonl` prints them.
        session_id: Verify the chain that is stored with this session, instead of a file.
        harness: The session's, where several harnesses have this id.
        home: The home folder.

    Example:
        assert effortgate.guard_verify(session_id="my-session").ok
    """
    if receipts is not None and session_id is None:
        entries = [entry for _, entry in _numbered_items(Path(receipts))]
    elif session_id is not None and receipts is None:
        with open_workspace(home) as workspace:
            named_harness = canonical_harness(harness) if harness else None
            stored = find_session(workspace.ledger, values.text(session_id, "session id"), named_harness)
        entries = stored.record.guard.get("checkpoints", [])
    else:
        raise InputError("name either a file of receipts or a session id")
    if not entries:
        raise InputError("there is no checkpoint to verify", receipts)
    return verify(entries)


def guard_report(*, home: HomeLike = None) -> list[KindReport]:
    """Kinds of checkpoint, ranked by how well they predict the final outcome.

    Args:
        home: The home folder.

    Example:
        verified = [found.kind for found in effortgate.guard_report() if found.verified]
    """
    with open_workspace(home) as workspace:
        return rank_kinds(finished_sessions(workspace), workspace.settings.guard)


def _numbered_items(path: Path) -> list[tuple[int, Any]]:
    """The items of a JSON Lines file or of a JSON list, each with its line or its position."""
    try:
        if path.exists() and not path.is_file() and not path.is_dir():  # a pipe, which can be read only once
            with tempfile.TemporaryDirectory() as folder:
                copy = Path(folder, path.name)
                copy.write_bytes(path.read_bytes())
                return _numbered_items(copy)
        starts_with_a_whole_object = first_object(path, lambda _: True, within=1) is not None
        return list(_items_of_lines(path) if starts_with_a_whole_object else enumerate(_items_of_document(path), 1))
    except OSError as error:
        raise unreadable(error, path) from None


def _items_of_lines(path: Path) -> Iterator[tuple[int, Any]]:
    for line, item in objects(path):
        if isinstance(item, Notice):
            raise InputError(item.reason, path, line)
        yield line, item


def _items_of_document(path: Path) -> list[Any]:
    is_blank = next(objects(path), None) is None
    if is_blank:
        return []
    document = load_document(path)
    if isinstance(document, list):
        return document
    return [document] if document else []
