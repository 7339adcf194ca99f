"""`guard check`, `verify` and `report`."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from effortgate.gates.guard.history import KindReport, rank_kinds
from effortgate.gates.guard.judging import Judgement
from effortgate.gates.guard.verification import Verification, verify
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.sessions.settings import GuardPolicy
from effortgate.workspace.checkpoint_input import numbered_items, read_checkpoints
from effortgate.workspace.guarding import CheckpointLike, Guard, finished_sessions, stored_chain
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
        checkpoints = read_checkpoints(Path(checkpoints))
    return Guard(session_id, harness=harness, policy=policy, sync=sync, home=home).check_all(checkpoints)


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
        entries = [entry for _, entry in numbered_items(Path(receipts))]
    elif session_id is not None and receipts is None:
        with open_workspace(home) as workspace:
            entries = stored_chain(workspace, session_id, harness)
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
