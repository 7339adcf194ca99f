"""An unchanged file that is read with other options, which may give its rows other ids."""

from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.seen_files import Seen


def merge_former_sessions(intake: Intake, earlier: Seen, entry_ids: list[int], is_whole: bool) -> Notice | None:
    """Fold the sessions of the earlier reading into those of this one, or say why they stay.

    The entries are paired by their position, and so only if both readings took the whole file.
    """
    ledger = intake.ledger
    gone = (ledger.entry_by_id(entry_id) for entry_id in sorted(set(earlier.rows) - set(entry_ids)))
    former = [entry for entry in gone if entry and _is_table_only(entry)]
    if former:  # those that another file gave too are still that file's
        shared = {entry_id for seen in ledger.files.each() if seen.name != earlier.name for entry_id in seen.rows}
        former = [entry for entry in former if entry.id not in shared]
    if not former:
        return None
    if not is_whole or len(earlier.rows) != len(entry_ids):
        sessions = plural(len(former), "session")
        return Notice(f"its earlier import made {sessions} that this one does not; they still count", refused=False)
    successors = dict(zip(earlier.rows, entry_ids, strict=True))
    for entry in former:
        if successor := ledger.entry_by_id(successors[entry.id]):
            intake.absorb(entry.record.key, successor.record.key)
            intake.add(successor.record, latest=True)  # what the row says now beats all that was said under its old id
    return None


def _is_table_only(entry: Entry) -> bool:
    """Whether it is a live session of which only tables know, under an id that a table gave it."""
    record = entry.record
    has_own_id = not record.session_id.startswith("row-")  # `row_identity` follows the others
    return entry.state == "live" and has_own_id and not record.threads and record.origins <= {"table", "fill"}
