"""What mining has found out, kept in the cache folder so that no run repeats another's work."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.home import cache_folder
from effortgate.tracking.basics.text_files import write_atomically

RULES = 5
"""Raise this when the same commit could come out otherwise: what is remembered is then passed over."""

Notes = dict[str, list[str] | None]


def memory_of(*circumstances: object) -> Path:
    """The folder for what holds under these circumstances."""
    folder = cache_folder() / "mined" / digest([RULES, *circumstances])
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def notes_on(*subject: object) -> Iterator[Notes]:
    """What is added to them is there the next time. Of two runs at once, the later one's additions last."""
    file = memory_of(*subject) / "notes"
    notes: Notes = {}
    with suppress(OSError, ValueError):
        notes = json.loads(file.read_bytes())  # not msgspec, which refuses a file name that is not UTF-8
    known = len(notes)
    try:
        yield notes
    finally:
        if len(notes) > known:
            write_atomically(file, json.dumps(notes).encode())
