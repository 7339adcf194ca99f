"""The home that a confined agent gets in place of the user's: its `effortgate log` works there, and sets no reward."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any

from effortgate.experiments.assignment import ASSIGNMENT, REPLAYS_OWN_TAGS, Assignment
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.rewards import REWARD_FIELDS
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.database import connect
from effortgate.tracking.ledger.intake import Intake, provisional_id
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.record import Record, SessionKey


def lend_assignment(ledger: Ledger, assignment_id: str, folder: Path) -> None:
    """So that `log --assignment` finds it there."""
    if event := ledger.events.get(ASSIGNMENT, assignment_id):
        with closing(connect(Home(folder).ledger)) as db:
            Ledger(db, lambda: ledger.settings).events.add(event)


def take_logged(ledger: Ledger, folder: Path, assignment: Assignment, own_ids: Collection[str]) -> SessionKey | None:
    """Store what the agent logged of its own session. Returns that session, if the agent gave it another id."""
    try:
        records = _records_in(ledger, folder, assignment, own_ids)
        statements = [_permitted(record, assignment) for record in records]
    except Exception as error:  # the agent could write anything there, and its session must still be logged
        logger.warning("what the agent logged cannot be read: %s", error)
        return None

    renamed = None
    with ledger.transaction():
        for record, fields in zip(records, statements, strict=True):
            if record.session_id not in (*own_ids, provisional_id(assignment.id)):
                if ledger.entries_named(record.session_id):  # another session's
                    continue
                renamed = record.key
            joined = assignment if record.session_id == provisional_id(assignment.id) else None
            if record.threads:
                Intake(ledger).add(Record(*record.key, threads=record.threads))
            record_session(ledger, LogRequest(fields, record.session_id, record.harness or None, assignment=joined))
    return renamed


def _records_in(ledger: Ledger, folder: Path, assignment: Assignment, own_ids: Collection[str]) -> list[Record]:
    file = Home(folder).ledger
    if not file.is_file() or file.resolve() != folder / file.relative_to(folder.resolve()):
        return []
    with closing(connect(file)) as db:
        theirs = Ledger(db, lambda: ledger.settings)
        entries = [entry for session_id in own_ids for entry in theirs.entries_named(session_id)]
        entries += theirs.entries_of_assignment(assignment.id)
    return list({entry.id: entry.record for entry in entries if entry.state != "merged"}.values())


def _permitted(record: Record, assignment: Assignment) -> dict[str, Any]:
    """Its claims, without rewards and without the tags that say which attempt it was and how it went."""
    withheld = {*REWARD_FIELDS.values(), *(f"tag.{tag}" for tag in (*assignment.tags, *REPLAYS_OWN_TAGS))}
    stated = {name: value for name, value in record.user.items() if name not in withheld}
    tags = {name.removeprefix("tag."): stated.pop(name) for name in list(stated) if name.startswith("tag.")}
    return values.checked(stated, tags)
