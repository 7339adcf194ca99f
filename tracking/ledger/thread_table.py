"""Every call that a transcript held, kept so that a reply is billed once even after its file is gone."""

import sqlite3
from collections.abc import Iterator

import msgspec

from effortgate.tracking.harnesses.threads import ThreadLog

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(ThreadLog).decode


class ThreadTable:
    """Threads are returned by their id in the ledger."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def earlier_sighting(self, log: ThreadLog) -> tuple[int, ThreadLog] | None:
        """The same thread, as it was last stored."""
        found = self._select("harness = ? AND session_id = ? AND name = ?", log.harness, log.session_id, log.name)
        return found.popitem() if found else None

    def named(self, harness: str, name: str) -> dict[int, ThreadLog]:
        return self._select("harness = ? AND name = ?", harness, name)

    def children_of(self, log: ThreadLog) -> dict[int, ThreadLog]:
        """The forks and subagents that name this thread as their parent."""
        return self._select("harness = ? AND parent = ?", log.harness, log.name)

    def of_session(self, harness: str, session_id: str) -> dict[int, ThreadLog]:
        return self._select("harness = ? AND session_id = ?", harness, session_id)

    def sharing_calls(self, thread_id: int, log: ThreadLog) -> dict[int, ThreadLog]:
        """The other threads that hold any of this one's calls."""
        holders = "SELECT thread FROM json_each(?) JOIN holders ON call = value WHERE thread != ?"
        return self._select(f"id IN ({holders})", _call_keys(log), thread_id)

    def each(self) -> Iterator[tuple[int, ThreadLog]]:
        """Every thread, without holding them all."""
        return ((thread_id, _unpack(data)) for thread_id, data in self._db.execute("SELECT id, log FROM threads"))

    def insert(self, log: ThreadLog) -> int:
        values = (log.harness, log.session_id, log.name, log.parent, _pack(log))
        return self._db.execute("INSERT INTO threads VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid or 0

    def update(self, thread_id: int, log: ThreadLog) -> None:
        """Store a thread anew, under its session id. It takes the place of any other of that session and name."""
        update = "UPDATE OR REPLACE threads SET session_id = ?, log = ? WHERE id = ?"
        self._db.execute(update, (log.session_id, _pack(log), thread_id))

    def note_calls(self, thread_id: int, log: ThreadLog) -> None:
        """Let `sharing_calls` find this thread."""
        insert = "INSERT OR IGNORE INTO holders SELECT value, ? FROM json_each(?)"
        self._db.execute(insert, (thread_id, _call_keys(log)))

    def _select(self, where: str, *parameters: object) -> dict[int, ThreadLog]:
        found = self._db.execute(f"SELECT id, log FROM threads WHERE {where}", parameters)
        return {thread_id: _unpack(data) for thread_id, data in found}


def _call_keys(log: ThreadLog) -> str:
    return msgspec.json.encode([call.key for call in log.calls]).decode()
