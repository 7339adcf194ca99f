"""What `apply` changed in a client's settings, and taking that back.

The note of it holds only the changed keys, since the rest of such a file may hold secrets.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.settings_text import Key, SettingsText, Spacing
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.harnesses.harness import SettingsEdit


class KeyChange(Struct, frozen=True):
    """The values are spelt as in the file, and are None where it lacks the key."""

    key: Key
    before: str | None
    after: str | None


class Note(Struct):
    path: str
    changes: list[KeyChange] = []
    made_groups: list[Key] = []
    """The objects or tables that were made to hold the keys."""
    made_paths: list[str] = []
    """The file and its folders, where they were made."""
    spacing: Spacing | None = None
    """That of the file before the change."""
    written: str = ""
    """A digest of the file after it."""


def write_settings(edit: SettingsEdit, note_path: Path, dry_run: bool) -> list[KeyChange]:
    """The note is written first, so that whatever changes can be undone."""
    settings = SettingsText(edit.path)
    note = read_note(note_path)
    if note is None or note.path != str(edit.path):
        note = Note(str(edit.path))
    note.spacing = settings.spacing
    changes = []
    for key, value in edit.values.items():
        if settings.value(*key) == value:
            continue
        note.made_groups += [key[:depth] for depth in range(1, len(key)) if settings.value(*key[:depth]) is None]
        changes.append(KeyChange(key, settings.source(key), None if value is None else settings.spelt(value)))
        settings.put(key, changes[-1].after)
    if changes and not dry_run:
        note.changes += changes
        note.written = digest(settings.text)
        note.made_paths += [str(path) for path in (edit.path, *edit.path.parents) if not path.exists()]
        note_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(note_path, msgspec.json.encode(note))
        settings.save()
    return changes


def restore_settings(note: Note, note_path: Path, dry_run: bool) -> tuple[list[KeyChange], list[Key]]:
    """What goes back, and the keys that stay since somebody has changed them again."""
    settings = SettingsText(Path(note.path))
    is_as_written = digest(settings.text) == note.written
    latest = {change.key: change for change in note.changes}
    restored, kept = [], []
    for change in reversed(latest.values()):
        found = settings.source(change.key)
        if found == change.after:
            restored.append(KeyChange(change.key, found, change.before))
            settings.put(change.key, change.before)
        elif found != change.before:
            kept.append(change.key)
    for group in sorted(note.made_groups, key=len, reverse=True):
        if settings.value(*group) == {}:
            settings.put(group, None)
    if is_as_written and note.spacing:
        settings.respace(note.spacing)
    if dry_run:
        return restored[::-1], kept

    if restored and note.path in note.made_paths and settings.text.strip() in ("", "{}"):
        settings.path.unlink()
        with suppress(OSError):  # it stops at the first folder that holds something else
            for folder in note.made_paths[1:]:
                Path(folder).rmdir()
    elif restored:
        settings.save()
    if not kept:  # a later `apply` may yet be undone, and then so can this one
        note_path.unlink()
    return restored[::-1], kept


def read_note(path: Path) -> Note | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Note) if path.exists() else None
    except msgspec.DecodeError as error:
        raise InputError(f"is damaged ({error}), so its change cannot be undone; delete it", path) from None
