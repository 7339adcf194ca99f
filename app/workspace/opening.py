"""An open home: its settings, its ledger and its decisions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.errors import EffortgateError, StoreError
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.ledger.damage import UNREADABLE, DamageError, file_damage_error, is_file_damage
from effortgate.tracking.ledger.database import connect
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.settings import Settings, load_settings

SYNC_ERROR = "sync error"


class Workspace(NamedTuple):
    home: Home
    ledger: Ledger

    @property
    def settings(self) -> Settings:
        return self.ledger.settings

    def sync_later(self, wanted: bool = True) -> None:
        """Start a detached sync, and say so if the last one failed."""
        if error := self.ledger.meta(SYNC_ERROR):
            logger.warning(
                "%s. The backlog (%d) is safe in the ledger and will be sent.",
                error,
                self.ledger.pushed.count_pending(),
            )
        if wanted and syncing():
            from effortgate.tracking.basics.processes import detach

            try:
                detach("sync", str(self.home.folder))
            except OSError as failure:
                logger.warning("cannot start a sync (%s); run `effortgate sync`", failure)


def syncing() -> bool:
    return os.environ.get("EFFORTGATE_SYNC", "").strip().lower() not in ("off", "0", "false", "no")


@contextmanager
def open_workspace(folder: HomeLike, scratch: bool = False, collect: bool = True) -> Iterator[Workspace]:
    """With `scratch` the ledger is a copy that is thrown away. `collect` first logs what others have left."""
    home = Home.find(folder)
    load_settings(home.settings)  # faulty settings are reported before anything is created
    with ledger_errors(home), ExitStack() as stack:
        try:
            db = stack.enter_context(closing(_copy(home, stack) if scratch else connect(home.ledger)))
        except OSError as error:
            raise StoreError(f"the home {home.folder} cannot be used: {error.strerror or error}") from None
        try:
            ledger = Ledger(db, partial(load_settings, home.settings))
            if collect and not scratch:
                _collect_unlogged(home, ledger)
            yield Workspace(home, ledger)
        except EffortgateError:
            raise
        except (*UNREADABLE, sqlite3.OperationalError) as error:
            _blame_damage(db, error)
            raise


def _blame_damage(db: sqlite3.Connection, error: Exception) -> None:
    """Raise a `DamageError` if damaged rows may explain an unexpected error. Without any, it is a bug."""
    if hasattr(error, "sqlite_errorcode"):  # SQLite's own, such as a full disk; bytes that are no text have no code
        return
    from effortgate.workspace.damage import damaged_rows

    if damage := damaged_rows(db, thorough=True):
        raise DamageError(*damage) from error


@contextmanager
def ledger_errors(home: Home) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the ledger, and the cure if it is damaged."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if is_file_damage(error):
            raise file_damage_error(home.ledger, error) from None
        hint = " (is the disk full?)" if "disk I/O" in str(error) else ""
        if isinstance(error, sqlite3.IntegrityError):  # a lookup has missed a row that is there
            raise file_damage_error(home.ledger, error) from None
        raise StoreError(f"the ledger {home.ledger} cannot be used: {error}{hint}") from None


def _collect_unlogged(home: Home, ledger: Ledger) -> None:
    """Log what the hook has accepted and what a killed `run` left, so that no command answers without them."""
    if any(home.inbox.glob("*.json")):
        from effortgate.hooks.intake import collect_inbox

        collect_inbox(home, ledger)
    if any(home.launches.glob("*.json")):
        from effortgate.workspace.launches import collect_abandoned

        collect_abandoned(home, ledger)


def _copy(home: Home, stack: ExitStack) -> sqlite3.Connection:
    import tempfile

    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ledger.db")
    if home.ledger.exists():
        with closing(connect(home.ledger)) as original, closing(sqlite3.connect(path)) as copy:
            original.backup(copy)
    return connect(path)
