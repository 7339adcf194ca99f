"""Finding a session by an id that a user typed, which may lack its harness or be abbreviated."""

import re

from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.record import SessionKey

_SHOWN = 12
_CUT_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{0,26}")


def abbreviated(session_id: str) -> str:
    """An id short enough for a table."""
    return session_id if len(session_id) <= _SHOWN + 1 else session_id[:_SHOWN] + "…"


def in_full(ledger: Ledger, session_id: str, harness: str | None) -> str:
    """The id that an abbreviation stands for. Only an ellipsis or a cut UUID is one: `task-1` is not `task-12`."""
    is_cut_uuid = _CUT_UUID.fullmatch(session_id) and ledger.entries_starting_with(session_id)
    if session_id.endswith("…") or is_cut_uuid:
        return find_session(ledger, session_id, harness).record.session_id
    return session_id


def find_session(ledger: Ledger, session_id: str, harness: str | None = None) -> Entry:
    """The session of this id, or the only one whose id starts so."""
    if entry := exact_session(ledger, session_id, harness):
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
    sessions = [entry for entry in entries if entry.state != "merged"]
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
