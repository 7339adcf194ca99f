"""The tables without ids that a ledger has taken in, and which sessions each one's rows became."""

import re
from collections.abc import Iterable
from functools import cached_property

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.ledger.seen_files import KnownTable, Member, Seen, SeenFiles
from effortgate.tracking.sessions.record import SessionKey

_FIRST_FORM_OF_ID = re.compile(r"row-([0-9a-f]{20})-\d+")
"""Version 0.1.0 named a row by its content alone, so equal rows of different tables share one session there."""


def fingerprint_of(rows: Iterable[tuple[str, str]]) -> str:
    """Equal for tables whose rows have the same harnesses and contents, in any order."""
    return digest(sorted(rows))


class KnownTables:
    """Tables by the name of their file. The ledger is read once, and only if a table asks."""

    def __init__(self, seen_files: SeenFiles) -> None:
        self._seen_files = seen_files
        self._may_share: set[bytes] = set()
        """The files that were last read by version 0.1.0."""

    @cached_property
    def all(self) -> dict[bytes, KnownTable]:
        found = {seen.name: seen.table or self._from_first_version(seen) for seen in self._seen_files.each()}
        return {name: table for name, table in found.items() if table}

    def remember(self, name: bytes, table: KnownTable) -> None:
        self.all[name] = table
        self._may_share.discard(name)

    def holds_any(self, keys: Iterable[SessionKey]) -> bool:
        """Whether any of these sessions is a row of a known table."""
        return not set(keys).isdisjoint(member.key for table in self.all.values() for member in table.members)

    def twin_of(self, name: bytes, fingerprint: str) -> bytes | None:
        """A file that has, or once had, exactly these rows. That may be the file itself."""
        twins = [other for other, table in self.all.items() if fingerprint in table.fingerprints]
        return min(twins, key=lambda other: (other in self._may_share, other != name), default=None)

    def members_of(self, name: bytes) -> list[Member]:
        """A table's sessions. One that several tables shared stays with the first of them to be read again."""
        if name not in self.all:
            return []
        members = self.all[name].members
        if name not in self._may_share:
            return members
        settled = (table for other, table in self.all.items() if other not in self._may_share)
        taken = {member.key for table in settled for member in table.members}
        return [member for member in members if member.key not in taken]

    def _from_first_version(self, seen: Seen) -> KnownTable | None:
        if seen.reading:
            return None
        members = [
            Member(found[1], key.harness, key.session_id, index)
            for index, key in enumerate(self._seen_files.sessions_of(seen))
            if (found := _FIRST_FORM_OF_ID.fullmatch(key.session_id))
        ]
        if not members:
            return None
        self._may_share.add(seen.name)
        return KnownTable([fingerprint_of((member.harness, member.content) for member in members)], members)
