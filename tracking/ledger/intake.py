"""Merging new claims into the ledger, and finding the session that they belong to."""

import re

from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.ledger.ledger import Change, Entry, Ledger
from effortgate.tracking.sessions.record import MERGED_INTO, WAITING, Key, Record, merge, stamp_now

_SHOWN = 12
_CUT_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{0,26}")


class Intake:
    """Writes to the ledger and remembers what each write did. Use it inside a transaction."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.changes: dict[int, Change] = {}

    def resolve(self, session_id: str, harness: str | None, stands_alone: bool = False) -> Key:
        """The session that claims about this id belong to.

        Without a harness that is the only session of the id. Where there is none, the claims wait for one; or, if
        they make a session on their own, they go to the harness `unknown` until one arrives.
        """
        entry = self.ledger.entry((harness, session_id)) if harness else _only(self.ledger, session_id)
        if entry is None:
            return harness or (UNKNOWN if stands_alone else WAITING), session_id
        return _follow(self.ledger, entry).record.key

    def add(self, claims: Record, latest: bool = False) -> int:
        """Merge claims into their session. `latest` makes them win even over claims from a clock that runs ahead."""
        old = self.ledger.entry(claims.key)
        if old and latest:
            for name, (value, stamp) in claims.claims.items():
                if stamp > 0 and name in old.record.claims:
                    claims.claims[name] = value, max(stamp, old.record.claims[name][1] + 1)
        record = merge(old.record, claims) if old else claims
        row_id, change = self.ledger.save(record, old)
        if target := record.get(MERGED_INTO):
            self.changes.pop(row_id, None)
            forwarded = {name: claim for name, claim in record.claims.items() if name != MERGED_INTO}
            if self.resolve(target[1], target[0]) == record.key:
                return row_id
            return self.add(Record(*self.resolve(target[1], target[0]), forwarded, record.threads))
        if self.changes.get(row_id, "unchanged") == "unchanged":
            self.changes[row_id] = change
        if old is None and record.harness != WAITING:
            return self._collect(record.key) or row_id
        return row_id

    def absorb(self, provisional: Key, real: Key) -> int | None:
        """Fold a provisional record into the real one, leaving a pointer in its place."""
        entry = self.ledger.entry(provisional)
        if entry is None or entry.state == "merged" or self.resolve(real[1], real[0]) == provisional:
            return None
        if entry.state != "waiting":
            return self.add(Record(*provisional, {MERGED_INTO: (list(real), stamp_now())}))
        self.ledger.db.execute("DELETE FROM sessions WHERE id = ?", (entry.id,))
        self.ledger.db.execute("DELETE FROM revisions WHERE session = ?", (entry.id,))
        self.changes.pop(entry.id, None)
        return self.add(Record(*real, entry.record.claims))

    def holders(self, assignment_id: str) -> list[Entry]:
        """The sessions that have joined an assignment, any provisional one last."""
        found = self.ledger.entries("assignment = ? AND state IN ('live', 'deleted')", assignment_id)
        return sorted(found, key=lambda e: (e.record.session_id == provisional_id(assignment_id), e.record.key))

    def unite(self, assignment_id: str, session: Key | None = None) -> None:
        """Fold what was logged under an assignment's id alone, on any machine, into the session that joined it."""
        keys = [entry.record.key for entry in self.holders(assignment_id)]
        session = session or next(iter(keys), None)
        for key in (*keys, (WAITING, provisional_id(assignment_id))):
            if session and key != session and key[1] == provisional_id(assignment_id):
                self.absorb(key, session)

    def _collect(self, key: Key) -> int | None:
        """Hand a new session whatever was logged for its id before its harness was known."""
        query = "SELECT harness FROM sessions WHERE session_id = ? AND harness != ? AND state != 'merged'"
        others = {harness for (harness,) in self.ledger.db.execute(query, key[::-1])}
        if key[0] == UNKNOWN and len(real := others - {WAITING}) == 1:
            return self.absorb(key, (real.pop(), key[1]))
        for harness in others & {WAITING, UNKNOWN}:
            self.absorb((harness, key[1]), key)
        return None


def provisional_id(assignment: str) -> str:
    return f"assignment-{assignment}"


def abbreviated(session_id: str) -> str:
    return session_id if len(session_id) <= _SHOWN + 1 else session_id[:_SHOWN] + "…"


def in_full(ledger: Ledger, session_id: str, harness: str | None) -> str:
    """The id that an abbreviation stands for. Only an ellipsis or a cut UUID is one: `task-1` is not `task-12`."""
    if session_id.endswith("…") or (_CUT_UUID.fullmatch(session_id) and starting_with(ledger, session_id)):
        return find_session(ledger, session_id, harness).record.session_id
    return session_id


def find_session(ledger: Ledger, session_id: str, harness: str | None = None) -> Entry:
    """The session of this id, or the only one whose id starts so."""
    entry = ledger.entry((harness, session_id)) if harness else _only(ledger, session_id)
    if entry:
        return _follow(ledger, entry)
    matches = [
        found
        for found in starting_with(ledger, session_id.removesuffix("…"))
        if harness in (None, found.record.harness)
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"several session ids start with {quoted(session_id)}; give more of it")
    raise NotFoundError(f"no session has the id {quoted(session_id)}; `effortgate sessions` lists them")


def starting_with(ledger: Ledger, prefix: str) -> list[Entry]:
    where = "session_id >= ? AND session_id < ? AND state IN ('live', 'deleted') LIMIT 10"
    return ledger.entries(where, prefix, prefix + "\U0010ffff")


def _only(ledger: Ledger, session_id: str) -> Entry | None:
    entries = ledger.entries("session_id = ? AND state != 'waiting'", session_id)
    sessions = [entry for entry in entries if entry.state != "merged"] or entries[:1]
    if len(sessions) > 1:
        harnesses = " and ".join(sorted(entry.record.harness for entry in sessions))
        raise InputError(f"session id {quoted(session_id)} exists under {harnesses}; name the harness")
    return next(iter(sessions), None)


def _follow(ledger: Ledger, entry: Entry) -> Entry:
    seen = {entry.id}
    while (target := entry.record.get(MERGED_INTO)) and (onward := ledger.entry((target[0], target[1]))):
        if onward.id in seen:
            break
        seen.add(onward.id)
        entry = onward
    return entry
