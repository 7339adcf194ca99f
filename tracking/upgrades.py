"""Reading what an older release stored: format 1 (version 0.1.0) and format 2 (0.2.0).

Callers import this module only when such data turns up, or a Harbor job is imported, so that nothing else pays for it.
The steps that change the ledger's tables are beside its schema, in `ledger/database.py`. Each released format has a
home in `tests/fixtures`, which must open whole.

Most changes need no code here. A field that a record, an event or a file's note gains has a default, and raising
`DERIVATION`, `READERS` or `GRADER` has every session derived, read or graded anew.
"""

import os
import re
from pathlib import Path

from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.harbor import layout
from effortgate.tracking.formats.harbor.trajectory import is_placeholder
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.seen_files import Member, Seen, SeenFiles
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.sessions.record import MERGED_INTO, Record, stamp_now

_FIRST_FORM_OF_ID = re.compile(r"row-([0-9a-f]{20})-\d+")
"""Version 0.1.0 named a row by its content alone, so equal rows of different tables share one session there."""


def members_of_table(files: SeenFiles, seen: Seen) -> list[Member]:
    """The rows without ids of a file that 0.1.0 read, which noted only their sessions. Refused rows have no place."""
    return [
        Member(found[1], key.harness, key.session_id, index)
        for index, key in enumerate(files.sessions_of(seen))
        if (found := _FIRST_FORM_OF_ID.fullmatch(key.session_id))
    ]


def retire_harbor_phantoms(ledger: Ledger, harbors_files: list[Path], trials: set[Path]) -> Notice | None:
    """Stop counting the sessions that 0.1.0 made of these files and that never ran. Says so, if there were any."""
    phantoms = _phantoms_of_files(ledger, harbors_files) | _blends_of(ledger, trials)
    if not phantoms:
        return None
    _retire(ledger, phantoms)
    sessions = plural(len(phantoms), "session")
    reason = f"an earlier version mistook Harbor's files for {sessions} that never ran; they no longer count"
    return Notice(reason, refused=False).in_file(os.path.commonpath(map(os.path.abspath, harbors_files)))


def _phantoms_of_files(ledger: Ledger, paths: list[Path]) -> set[int]:
    """The entries that version 0.1.0 made of these files, and that are no sessions."""
    phantoms = set()
    for path in paths:
        seen = ledger.files.get(path)
        if seen and not seen.reading and layout.ARTIFACTS not in path.parts:
            entries = map(ledger.entry_by_id, seen.rows)
            phantoms |= {entry.id for entry in entries if entry and _is_phantom(entry)}
    return phantoms


def _is_phantom(entry: Entry) -> bool:
    """It blends all trials with one id such as `unknown`, or it is a file such as `reward.json` read as a table."""
    record = entry.record
    is_row = record.session_id.startswith("row-") and record.origins <= {"table", "fill"}
    return entry.state == "live" and (is_row or is_placeholder(record.session_id, record.harness))


def _blends_of(ledger: Ledger, trials: set[Path]) -> set[int]:
    """The commonest blend again, told by its task, in case the job's folder has moved since."""
    blends = [entry for entry in ledger.entries_named(UNKNOWN) if entry.state == "live" and entry.record.threads]
    if not blends:
        return set()
    tasks = {str(layout.object_in(trial / layout.RESULT).get("task_name")) for trial in trials}
    return {entry.id for entry in blends if entry.record.table.get("tag.task") in tasks}


def _retire(ledger: Ledger, entry_ids: set[int]) -> None:
    """Merge each into itself. Its record is kept, counts nowhere, and passes nothing on, also on other machines."""
    intake = Intake(ledger)
    with ledger.transaction():
        for entry in map(ledger.entry_by_id, sorted(entry_ids)):
            if entry:
                key = entry.record.key
                intake.add(Record(*key, claims={MERGED_INTO: (list(key), stamp_now())}))
