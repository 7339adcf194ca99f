"""Importing a Harbor job: each trial is read once, and Harbor's other files are passed over in silence."""

import os
from functools import cache
from pathlib import Path

from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.harbor import layout
from effortgate.tracking.formats.harbor.trajectory import is_placeholder
from effortgate.tracking.importing.finding_files import Found
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.record import MERGED_INTO, Record, stamp_now


def one_file_for_each_trial(found_files: list[Found], ledger: Ledger, notices: list[Notice]) -> list[Found]:
    """The same files, with one in place of all those of a trial, and without a job's own."""
    is_trial, is_job, leading_file = cache(layout.is_trial), cache(layout.is_job), cache(layout.leading_file)
    kept: dict[str, Found] = {}
    harbors_files, trials = [], set()
    for found in found_files:
        trial = next(filter(is_trial, layout.possible_trials(found.path)), None)
        is_a_jobs = trial is None and found.path.name in layout.OWN_FILES and is_job(found.path.parent)
        if not (trial or is_a_jobs) or _is_wanted_for_itself(found):
            kept.setdefault(os.path.abspath(found.path), found)
            continue
        harbors_files.append(found.path)
        if trial and (leader := leading_file(trial)):
            kept.setdefault(str(leader), Found(leader, found.scope, is_named=True))
            trials.add(trial)

    if phantoms := _phantoms_of_files(ledger, harbors_files) | _blends_of(ledger, trials):
        _retire(ledger, phantoms)
        sessions = plural(len(phantoms), "session")
        reason = f"an earlier version mistook Harbor's files for {sessions} that never ran; they no longer count"
        notices.append(Notice(reason, refused=False).in_file(os.path.commonpath(map(os.path.abspath, harbors_files))))
    return list(kept.values())


def _is_wanted_for_itself(found: Found) -> bool:
    """Whether the user named a file that Harbor does not write, such as a table among a trial's artifacts."""
    if not found.is_named:
        return False
    is_json = {".json", ".jsonl"} & set(found.path.suffixes)
    return not is_json or layout.ARTIFACTS in found.path.parts or not os.path.isfile(found.path)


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
