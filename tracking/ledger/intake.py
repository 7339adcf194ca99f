"""Finding the session that an id stands for, and merging new claims into it.

An id that a user typed may lack its harness or be abbreviated.
"""

import re

from msgspec.structs import replace

from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.ledger.ledger import Change, Ledger
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.sessions.cut import cut_if_finished
from effortgate.tracking.sessions.record import (
    FORGOTTEN,
    LATER,
    MERGED_INTO,
    PART_AS,
    WAITING,
    Record,
    SessionKey,
    merge,
    stamp_now,
)

_SHOWN = 12
_PART_OF_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{0,26}")


def provisional_id(assignment_id: str) -> str:
    """The session id for what is logged under an assignment alone."""
    return f"assignment-{assignment_id}"


class ForgottenError(NotFoundError):
    def __init__(self, session_id: str) -> None:
        super().__init__(
            f"session {quoted(session_id)} was forgotten; to bring it back, `import --replace` its file, "
            "or `log` it with --transcript or --model"
        )


class Intake:
    """Writes to the ledger and remembers what each write did. Use it inside a transaction."""

    def __init__(self, ledger: Ledger, recalls: bool = False) -> None:
        self.ledger = ledger
        self.recalls = recalls
        """Whether claims about a forgotten session begin it anew. Otherwise they are dropped."""
        self.kept_out: set[int] = set()
        """The forgotten entries for which claims were dropped."""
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
        claims.claims.pop(FORGOTTEN, None)  # new claims are about the session's present life
        if old and FORGOTTEN in old.record.claims:
            since, is_forgotten = old.record.life
            if is_forgotten and not self.recalls:
                self.kept_out.add(old.id)
                return old.id
            claims.claims[FORGOTTEN] = False, max(stamp_now(), since + 1) if is_forgotten else since
        return self._merge(claims, old)

    def add_copy(self, record: Record) -> int:
        """Merge another home's record. One from before its session was forgotten adds nothing."""
        return self._merge(record, self.ledger.entry(record.key))

    def _merge(self, claims: Record, old: Entry | None) -> int:
        record = merge(old.record, claims) if old else claims
        if record.key in self.transcripts_read:
            cut_if_finished(record)
        entry_id, change = self.ledger.save(record, old)
        if target := record.merged_into:
            self.changes.pop(entry_id, None)
            return self._forward(record, target) or entry_id
        if self.changes.get(entry_id, "unchanged") == "unchanged":
            self.changes[entry_id] = "new" if old and old.record.life < record.life else change
        if old is None and record.harness != WAITING:
            return self._collect_early_claims(record.key) or entry_id
        return entry_id

    def absorb(self, provisional: SessionKey, real: SessionKey) -> int | None:
        """Fold a provisional record into the real one, leaving a pointer in its place."""
        entry = self.ledger.entry(provisional)
        if entry is None or entry.state in ("merged", "forgotten") or self.resolve(real) == provisional:
            return None
        if entry.state != "waiting":
            return self.add(Record(*provisional, claims={MERGED_INTO: (list(real), stamp_now())}))
        self.ledger.remove_waiting(entry)
        self.changes.pop(entry.id, None)
        return self.add(Record(*real, claims=entry.record.claims))

    def attach(self, part: SessionKey, whole: SessionKey, role: str) -> None:
        """Make one session's work, also what is read of it later, part of another. `role` is `LATER` or `BESIDE`."""
        entry = self.ledger.entry(part)
        if entry and entry.state != "merged" and self.resolve(whole) != part:
            stamp = stamp_now()
            self.add(Record(*part, claims={MERGED_INTO: (list(whole), stamp), PART_AS: (role, stamp)}))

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
        if role := pointer.part_as:  # what was said of the part does not hold for the whole
            threads = {
                f"{role} {pointer.session_id} {name}": replace(thread, main=thread.main and role == LATER)
                for name, thread in pointer.threads.items()
            }
            return self.add(Record(*real, threads=threads))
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


def abbreviated(session_id: str) -> str:
    """An id short enough for a table."""
    return session_id if len(session_id) <= _SHOWN + 1 else session_id[:_SHOWN] + "…"


def in_full(ledger: Ledger, session_id: str, harness: str | None) -> str:
    """The id that an abbreviation stands for. Only an ellipsis or part of a UUID is one: `task-1` is not `task-12`."""
    is_part_of_uuid = _PART_OF_UUID.fullmatch(session_id) and ledger.entries_starting_with(session_id)
    if session_id.endswith("…") or is_part_of_uuid:
        return find_session(ledger, session_id, harness).record.session_id
    return session_id


def find_session(ledger: Ledger, session_id: str, harness: str | None = None) -> Entry:
    """The session of this id, or the only one whose id starts so."""
    if entry := exact_session(ledger, session_id, harness):
        if entry.state == "forgotten":
            raise ForgottenError(session_id)
        return entry
    candidates = ledger.entries_starting_with(session_id.removesuffix("…"))
    matches = [entry for entry in candidates if harness in (None, entry.record.harness)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"several session ids start with {quoted(session_id)}; give more of it")
    raise NotFoundError(f"no session has the id {quoted(session_id)}; `effortgate sessions` lists them")


def exact_session(ledger: Ledger, session_id: str, harness: str | None) -> Entry | None:
    """The session of exactly this id, or the one that it was merged into. Without a harness there must be only one."""
    entry = ledger.entry(SessionKey(harness, session_id)) if harness else _only_session(ledger, session_id)
    return _follow_merges(ledger, entry) if entry else None


def _only_session(ledger: Ledger, session_id: str) -> Entry | None:
    entries = [entry for entry in ledger.entries_named(session_id) if entry.state != "waiting"]
    sessions = [entry for entry in entries if entry.state not in ("merged", "forgotten")]
    if len(sessions) > 1:
        harnesses = " and ".join(sorted(entry.record.harness for entry in sessions))
        raise InputError(f"session id {quoted(session_id)} exists under {harnesses}; name the harness")
    return next(iter(sessions or entries), None)


def _follow_merges(ledger: Ledger, entry: Entry) -> Entry:
    visited = {entry.id}
    while target := entry.record.merged_into:
        onward = ledger.entry(target)
        if onward is None or onward.id in visited:  # two machines may have merged in opposite directions
            break
        visited.add(onward.id)
        entry = onward
    return entry
