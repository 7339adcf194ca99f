"""The detached process behind `log` and the hook: `python -m effortgate.background sync|hook HOME [NOTE]`."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from effortgate.hooks.inbox import note_failure
from effortgate.hooks.intake import PATIENCE_SECONDS, Note, close_note, log_note
from effortgate.tracking.basics.home import Home
from effortgate.tracking.ledger.seen_files import state_of
from effortgate.workspace.opening import open_workspace, syncing

QUIET_SECONDS = 4
"""A transcript counts as finished once it has not changed for this long."""


def main(job: str, folder: str, *arguments: str) -> None:
    home = Home(folder)
    if job == "hook":
        logged = _follow_transcript(home, Path(arguments[0]))
        if not logged or not syncing():
            return
    if home.folder.is_dir():  # it may have been removed meanwhile
        _sync(home)


def _follow_transcript(home: Home, note_path: Path) -> bool:
    """Log a note's session, and again for as long as its transcript grows. Returns whether it is logged.

    It looks at one file for a few seconds, which is less work than importing a library that watches files.
    """
    failure = None
    try:
        note = Note.read(note_path)
        give_up_at = time.monotonic() + PATIENCE_SECONDS / 2
        quiet_at = time.monotonic() + QUIET_SECONDS
        logged_state = None
        while time.monotonic() < min(quiet_at, give_up_at):
            if not note_path.exists():  # the home was removed
                return False
            state = state_of(note.transcript_path)
            if state != logged_state:
                logged_state = state
                quiet_at = time.monotonic() + QUIET_SECONDS
                with open_workspace(home.folder, collect=False) as workspace:
                    failure = log_note(home, workspace.ledger, note)
            time.sleep(0.1)
    except Exception as error:  # the note stays, so the next command tries again
        note_failure(home, error)
        return False
    close_note(home, note_path, failure)
    return failure is None


def _sync(home: Home) -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    from effortgate.mirroring.sync import SyncError, sync_in

    # The ledger keeps the error for `doctor`.
    with suppress(SyncError), open_workspace(home.folder, collect=False) as workspace:
        sync_in(workspace, wait=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
