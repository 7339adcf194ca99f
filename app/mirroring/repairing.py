"""Mending a damaged home from what is left: the ledger from MLflow and from itself, and MLflow from the ledger.

Each function returns what it did, as sentences. A damaged file is always kept, and a ledger is changed only once
MLflow has answered, so a repair that fails can be tried again.
"""

import shutil
import sqlite3
from contextlib import closing
from functools import partial, reduce
from pathlib import Path

import msgspec
from filelock import FileLock

from effortgate.mirroring.sync import SyncError, sync_in
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.ledger.damage import Damage
from effortgate.tracking.ledger.database import SIDE_FILES, connect, is_damaged, lock_of, writing
from effortgate.tracking.ledger.forgetting import FORGET, follow
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.repair import Mending, index_calls, salvage
from effortgate.tracking.mirror.databases import OwnStoreDamageError, own_database_damage
from effortgate.tracking.mirror.session_runs import copies_of_record, copy_of_event
from effortgate.tracking.mirror.stores import open_store
from effortgate.tracking.mirror.syncing import EventSync, SessionSync
from effortgate.tracking.mirror.target import tracking_uri
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event
from effortgate.tracking.sessions.record import Record, merge
from effortgate.tracking.sessions.settings import Settings, load_settings
from effortgate.workspace.damage import damaged_rows, use_event
from effortgate.workspace.opening import ledger_errors, open_workspace

_IMPORT_AGAIN = "`effortgate import` reads its files again"
_BOTH_DAMAGED = "The ledger is damaged too, so what it has lost is missing even if it was synced."
_WORTH_TELLING = ("model", "effort", "category", "status", "reward", "cost_usd", "assignment")


def repair(home: Home) -> list[str]:
    if not home.store.is_dir():
        return []
    settings = load_settings(home.settings)
    with FileLock(home.sync_lock), ledger_errors(home):
        try:  # a store that is damaged too may still have what the ledger needs
            done = _repair_ledger(home, settings) + _discard_damaged_mlflow_store(home)
        except OwnStoreDamageError:
            done = [*_discard_damaged_mlflow_store(home), _BOTH_DAMAGED, *_repair_ledger(home, settings)]
    if done:
        with open_workspace(home.folder) as workspace:
            try:
                sync_in(workspace, full=True)
            except SyncError as error:
                logger.warning("%s", error)
    return done


def _repair_ledger(home: Home, settings: Settings) -> list[str]:
    return _rebuild_ledger(home, settings) if is_damaged(home.ledger, thorough=True) else _mend_ledger(home, settings)


def _discard_damaged_mlflow_store(home: Home) -> list[str]:
    if not own_database_damage(home, thorough=True):
        return []
    with lock_of(home.mlflow_db):
        kept = _keep_copy(home.mlflow_db)
        _remove_side_files(home.mlflow_db)
        home.mlflow_db.unlink()
    return [f"The MLflow store is built again from the ledger. What was added in its UI is only in {kept}."]


def _mend_ledger(home: Home, settings: Settings) -> list[str]:
    with closing(connect(home.ledger)) as db:
        found = damaged_rows(db, thorough=True)
        damage = [row for row in found if row.part != "derived"]
        done = []
        if damage:
            copies = _copies_in_mlflow(home, settings, db, damage)
            kept = _name_for_copy(home.ledger)
            with closing(sqlite3.connect(kept)) as copy:
                db.backup(copy)
            with writing(db):
                done = _mend_rows(db, settings, damage, copies)
            done.append(f"The ledger as it was is kept in {kept}.")
        ledger = Ledger(db, partial(load_settings, home.settings))
        with ledger.transaction():
            derived_again = {*ledger.derive_all(), *(row.rowid for row in found if row.part == "derived")}
            index_calls(db)
        _forget_again(ledger)
    if derived_again and not damage:
        done.append(f"Derived {plural(len(derived_again), 'session')} again from the record.")
    return done


def _rebuild_ledger(home: Home, settings: Settings) -> list[str]:
    """Put a new ledger in the place of a damaged file, with what that still holds and what MLflow has."""
    new = home.ledger.with_name("ledger.db.rebuilt")
    new.unlink(missing_ok=True)
    with closing(connect(new)) as db:
        with writing(db):
            salvaged = salvage(home.ledger, db)
        damage = [row for row in damaged_rows(db, thorough=True) if row.part != "derived"]
        copies = _copies_in_mlflow(home, settings, db, damage)
        with writing(db):
            done = _mend_rows(db, settings, damage, copies)
            index_calls(db)
        ledger = Ledger(db, partial(load_settings, home.settings))  # a new one derives all that it holds
        with open_store(home, tracking_uri(home, settings)) as store:
            _forget_again(ledger)
            EventSync(store, ledger, use_event).pull(everything=True)
            SessionSync(store, ledger, home.simulated).pull(everything=True, progress=lambda done: None)
        total = len(ledger.briefs(deleted=True))
    with lock_of(home.ledger):
        kept = _keep_copy(home.ledger)
        _remove_side_files(home.ledger)
        new.replace(home.ledger)
    Path(lock_of(new).lock_file).unlink(missing_ok=True)
    return [
        f"The ledger was built again with {plural(total, 'session')}: {salvaged:,} from the damaged file, which is "
        f"kept as {kept}, and the rest from MLflow. Whatever lay in the damaged part and had not been synced is "
        "missing; `effortgate import` brings back the sessions that have files.",
        *done,
    ]


def _forget_again(ledger: Ledger) -> None:
    """The entry that keeps a session out may have been lost, or restored from a run that was not erased yet."""
    with ledger.transaction():
        for event in ledger.events.of(FORGET):
            follow(ledger, event)


class _Copies(msgspec.Struct):
    """What MLflow has of the damaged rows."""

    records: dict[Damage, list[Record]] = {}
    events: dict[Damage, Event | None] = {}


def _copies_in_mlflow(home: Home, settings: Settings, db: sqlite3.Connection, damage: list[Damage]) -> _Copies:
    copies = _Copies()
    if not any(row.part in ("record", "event") for row in damage):
        return copies
    mending = Mending(db)
    with open_store(home, tracking_uri(home, settings)) as store:
        for row in damage:
            if row.part == "record":
                copies.records[row] = copies_of_record(store, mending.session_key(row))
            elif row.part == "event":
                copies.events[row] = copy_of_event(store, mending.event_id(row), use_event)
    return copies


def _mend_rows(db: sqlite3.Connection, settings: Settings, damage: list[Damage], copies: _Copies) -> list[str]:
    mending = Mending(db)
    done = []
    for row in sorted(damage, key=lambda row: row.part == "record"):  # a record may need a sound revision
        if row.part == "record":
            done.append(_restore_record(mending, row, copies.records[row], settings))
        elif row.part == "event" and (event := mending.intact_event(row, use_event)):
            mending.put_event(row, event)
            done.append(f"Mended the columns beside {row}. Nothing was lost.")
        elif event := copies.events.get(row):
            mending.put_event(row, event)
            done.append(f"Restored {row} from MLflow.")
        else:
            mending.remove(row)
            done.append(f"Removed {row}{_COST_OF_REMOVING[row.part]}.")
    mending.tidy()
    return done


_COST_OF_REMOVING = {
    "revision": "; the session is as it was",
    "event": ", which is lost: MLflow has no copy",
    "thread": f"; the session keeps its totals, and {_IMPORT_AGAIN}",
    "file": "; its sessions stay. If it is an edited table without ids, importing it again may double rows",
}


def _restore_record(mending: Mending, row: Damage, from_mlflow: list[Record], settings: Settings) -> str:
    before = mending.last_derived(row)
    revision = mending.latest_revision(row)
    intact = mending.intact_records(row)
    sources = [*intact, *from_mlflow, *([revision] if revision else [])]
    if not sources:
        mending.remove(row)
        had = f" It had {_values(before, _WORTH_TELLING)}." if before else ""
        return f"Session {row.name} is lost: there is no copy of its record.{had} Log it again, or {_IMPORT_AGAIN}."

    after = mending.put_record(row, reduce(merge, sources), settings)
    if intact:
        return f"Mended the columns beside the record of session {after.session_id}. Nothing was lost."
    restored = f"Restored {row} from {'MLflow' if from_mlflow else 'its last revision'}"
    if before is None:
        return f"{restored}. Any later change is lost; {_IMPORT_AGAIN}."
    changed = tuple(name for name in before.__struct_fields__ if getattr(before, name) != getattr(after, name))
    if not changed:
        return f"{restored}."
    worth_telling = tuple(name for name in changed if name in _WORTH_TELLING) or changed
    had = _values(before, worth_telling)
    return f"{restored}, without its last change: it had {had}. Log that again, or {_IMPORT_AGAIN}."


def _values(session: SessionBrief, names: tuple[str, ...]) -> str:
    known = [f"{name} {value}" for name in names if (value := getattr(session, name)) is not None]
    return ", ".join(known) or f"no {', '.join(names)}"


def _name_for_copy(path: Path) -> Path:
    return path.with_name(f"{path.name}.damaged-{now():%Y%m%d-%H%M%S-%f}")


def _keep_copy(path: Path) -> Path:
    kept = _name_for_copy(path)
    for suffix in ("", *SIDE_FILES):
        if Path(f"{path}{suffix}").exists():
            shutil.copy(f"{path}{suffix}", f"{kept}{suffix}")
    return kept


def _remove_side_files(path: Path) -> None:
    for suffix in SIDE_FILES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)
