"""Merging new claims into the ledger, under the session that they belong to."""

from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.ledger.ledger import Change, Ledger
from effortgate.tracking.ledger.lookup import exact_session
from effortgate.tracking.sessions.cut import cut_if_finished
from effortgate.tracking.sessions.record import MERGED_INTO, WAITING, Record, SessionKey, merge, stamp_now


def provisional_id(assignment_id: str) -> str:
    """The session id for what is logged under an assignment alone."""
    return f"assignment-{assignment_id}"


class Intake:
    """Writes to the ledger and remembers what each write did. Use it inside a transaction."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.changes: dict[int, Change] = {}
        """By the id of the entry."""
        self.transcripts_read: set[SessionKey] = set()
        """The sessions whose end has just been seen."""

    def key_for(self, session_id: str, harness: str | None = None, stands_alone: bool = False) -> SessionKey:
        """The session that claims about this id belong to.

        Without a harness that is the only session of the id. Where there is none, the claims wait for one; or, if
        they make a session on their own, they go to the harness `unknown` until one arrives.
        """
        if entry := exact_session(self.ledger, session_id, harness):
            return entry.record.key
        if harness:
            return SessionKey(harness, session_id)
        return SessionKey(UNKNOWN if stands_alone else WAITING, session_id)

    def resolve(self, key: SessionKey) -> SessionKey:
        """The same key, or that of the session which it was merged into."""
        return self.key_for(key.session_id, key.harness)

    def add(self, claims: Record, latest: bool = False) -> int:
        """Merge claims into their session, and return its entry's id.

        `latest` makes them win even over claims from a clock that runs ahead.
        """
        old = self.ledger.entry(claims.key)
        if old and latest:
            _stamp_after(claims, old.record)
        record = merge(old.record, claims) if old else claims
        if record.key in self.transcripts_read:
            cut_if_finished(record)
        entry_id, change = self.ledger.save(record, old)
        if target := record.merged_into:
            self.changes.pop(entry_id, None)
            return self._forward(record, target) or entry_id
        if self.changes.get(entry_id, "unchanged") == "unchanged":
            self.changes[entry_id] = change
        if old is None and record.harness != WAITING:
            return self._collect_early_claims(record.key) or entry_id
        return entry_id

    def absorb(self, provisional: SessionKey, real: SessionKey) -> int | None:
        """Fold a provisional record into the real one, leaving a pointer in its place."""
        entry = self.ledger.entry(provisional)
        if entry is None or entry.state == "merged" or self.resolve(real) == provisional:
            return None
        if entry.state != "waiting":
            return self.add(Record(*provisional, claims={MERGED_INTO: (list(real), stamp_now())}))
        self.ledger.remove_waiting(entry)
        self.changes.pop(entry.id, None)
        return self.add(Record(*real, claims=entry.record.claims))

    def holders(self, assignment_id: str) -> list[Entry]:
        """The sessions that have joined an assignment, any provisional one last."""

        def order(entry: Entry) -> tuple[bool, SessionKey]:
            return entry.record.session_id == provisional_id(assignment_id), entry.record.key

        return sorted(self.ledger.entries_of_assignment(assignment_id), key=order)

    def unite(self, assignment_id: str, session: SessionKey | None = None) -> None:
        """Fold what was logged under an assignment's id alone, on any machine, into the session that joined it."""
        keys = [entry.record.key for entry in self.holders(assignment_id)]
        if session is None and not keys:
            return
        session = session or keys[0]
        provisional = provisional_id(assignment_id)
        for key in (*keys, SessionKey(WAITING, provisional)):
            if key != session and key.session_id == provisional:
                self.absorb(key, session)

    def _forward(self, pointer: Record, target: SessionKey) -> int | None:
        """Pass all that a merged record holds on to its real session."""
        real = self.resolve(target)
        if real == pointer.key:
            return None
        claims = {name: claim for name, claim in pointer.claims.items() if name != MERGED_INTO}
        return self.add(Record(*real, claims=claims, threads=pointer.threads))

    def _collect_early_claims(self, key: SessionKey) -> int | None:
        """Hand a new session whatever was logged for its id before its harness was known."""
        others = self.ledger.harnesses_of(key.session_id) - {key.harness}
        real_harnesses = others - {WAITING}
        if key.harness == UNKNOWN and len(real_harnesses) == 1:
            return self.absorb(key, SessionKey(real_harnesses.pop(), key.session_id))
        for harness in others & {WAITING, UNKNOWN}:
            self.absorb(SessionKey(harness, key.session_id), key)
        return None


def _stamp_after(claims: Record, held: Record) -> None:
    """Move each claim's stamp past that of the claim it replaces. One that only fills a gap is left to lose."""
    for name, (value, stamp) in claims.claims.items():
        if stamp > 0 and name in held.claims:
            _, held_stamp = held.claims[name]
            claims.claims[name] = value, max(stamp, held_stamp + 1)
