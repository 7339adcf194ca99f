"""What a worker returns of an attempt, and how it enters the home. An attempt whose worker is lost has a stand-in."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from effortgate.experiments.assignment import LOST_WORKER_TAG, Assignment
from effortgate.experiments.definition import Experiment
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.basics.times import now
from effortgate.tracking.ledger.intake import Intake, provisional_id
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.record import WAITING, Record, SessionKey, decode_record, encode_record, stamp_now
from effortgate.workspace.launches import LaunchNote, key_of, launched, log_launched, mark_running, save_note
from effortgate.workspace.opening import Workspace, open_workspace
from effortgate.workspace.replays import changes_path, diff_path

_LOST = f"tag.{LOST_WORKER_TAG}"
_SAID_OF_THE_LOST = ("status", "cost_usd", "started_at", _LOST)


class Returned(NamedTuple):
    """No transcript is among it: that stays on the worker."""

    records: list[bytes]
    """The attempt's session, and then those that are part of it. Empty if its agent never started."""
    diff: bytes | None
    changes: bytes | None


def gather(home: Home, replay: Experiment, attempt_id: str) -> Returned:
    """From the home that a worker made for this one attempt."""
    with open_workspace(home.folder) as workspace:
        own = workspace.ledger.entries_of_assignment(attempt_id)[:1]
        parts = [entry for entry in workspace.ledger.merged_entries() if own and entry.record.part_as]
    files = (diff_path(home, replay, attempt_id), changes_path(home, replay, attempt_id))
    diff, changes = (file.read_bytes() if file.exists() else None for file in files)
    return Returned([encode_record(entry.record) for entry in (*own, *parts)], diff, changes)


def store(workspace: Workspace, replay: Experiment, attempt_id: str, returned: Returned) -> None:
    """It replaces what was assumed of an attempt that was lost."""
    home, ledger = workspace
    for file, content in ((diff_path, returned.diff), (changes_path, returned.changes)):
        if content is not None:
            file(home, replay, attempt_id).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file(home, replay, attempt_id), content)
    with ledger.transaction():
        intake = Intake(ledger)
        lost = [entry.record.key for entry in intake.holders(attempt_id) if entry.record.user.get(_LOST)]
        records = _under_an_unused_id(ledger, attempt_id, [decode_record(record) for record in returned.records])
        for record in records:
            intake.add_copy(record)
        key = records[0].key if records else next(iter(lost), SessionKey(WAITING, provisional_id(attempt_id)))
        intake.unite(attempt_id, key)
        mark_running(ledger, key, False)
        if lost:
            stated = dict(records[0].user) if records else {"status": "interrupted", "cost_usd": 0.0}
            truth = {name: stated.get(name) for name in _SAID_OF_THE_LOST}
            intake.add(Record(*key).claim("user", truth, stamp_now()), latest=True)


def _under_an_unused_id(ledger: Ledger, attempt_id: str, records: list[Record]) -> list[Record]:
    """A worker cannot know that an agent gave its session the id of another, whose figures it would replace."""
    held = ledger.entry(records[0].key) if records else None
    if held is None or held.record.assigned.get("id") == attempt_id:
        return records
    if held.record.threads and not held.record.assigned:  # its own transcript, imported where the worker is
        return records
    own = records[0]
    return [Record(own.harness, f"{own.session_id}-{attempt_id}", own.claims, own.threads)]


class AttemptAway:
    """What the home knows of an attempt while a worker has it."""

    def __init__(self, workspace: Workspace, assignment: Assignment) -> None:
        self._workspace = workspace
        fields = values.checked({"status": "interrupted", "started_at": now()}, {LOST_WORKER_TAG: "yes"})
        self._note = LaunchNote(assignment, provisional_id(assignment.id), None, fields, {})

    @contextmanager
    def noted(self) -> Iterator[None]:
        """If this process dies meanwhile, the next command logs the attempt as lost."""
        with launched(*self._workspace, self._note):
            yield

    def note_cost(self, dollars: float) -> None:
        if dollars > self._note.fields.get("cost_usd", 0.0):
            self._note.fields["cost_usd"] = dollars
            with suppress(OSError):  # the note serves only if this process dies
                save_note(self._workspace.home, self._note)

    def log_as_lost(self) -> None:
        ledger = self._workspace.ledger
        with ledger.transaction():
            mark_running(ledger, key_of(log_launched(ledger, self._note, None, None, {})), False)
