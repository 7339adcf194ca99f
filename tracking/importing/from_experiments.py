"""Storing what MLflow experiments hold beside their table: agents' sessions from traces, and rewards from feedback."""

import math
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from effortgate.tracking.basics.errors import InputError, NotFoundError
from effortgate.tracking.basics.notices import Notice, logger
from effortgate.tracking.basics.rewards import REWARD_FIELDS
from effortgate.tracking.formats.findings import Finding, Options, Statement
from effortgate.tracking.from_mlflow.reading import Contents, Memory, read_experiments, read_recent_traces
from effortgate.tracking.from_mlflow.source import MlflowSource, uri_of
from effortgate.tracking.from_mlflow.traced_sessions import Owner, Traced
from effortgate.tracking.importing.dropped_rows import is_only_a_row
from effortgate.tracking.importing.importer import Importer
from effortgate.tracking.ledger.forgetting import forget
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.record import Record, SessionKey, stamp_now
from effortgate.tracking.sessions.settings import Followed

_SESSIONS_AT_A_TIME = 200
"""Then others may write."""


def recall(ledger: Ledger, key: str) -> Memory:
    if cached := ledger.cache.get(_cache_key(key)):
        with suppress(ValueError):
            return msgspec.json.decode(cached.value, type=Memory)
    return Memory()


def follow(ledger: Ledger, uri: str, followed: Followed, full: bool) -> int:
    """Read the traces that are new, and the feedback. Returns how many sessions changed.

    Raises InputError for feedback that cannot be read, once the sessions are stored.
    """
    options = Options(reward_scale=followed.reward_scale)
    source = MlflowSource(uri_of(uri) or uri, followed.experiments)
    contents = read_recent_traces(
        source, followed.feedback, options, lambda key: Memory() if full else recall(ledger, key)
    )
    intake, notices = Intake(ledger), contents.notices
    with ledger.transaction():
        store_sessions(Importer(intake, notices), contents, options)
    for notice in notices:
        logger.warning("%s", notice)
    if contents.refusals:
        raise InputError(contents.refusals[0].reason)
    return sum(change != "unchanged" for change in intake.changes.values())


def note_name(contents: Contents) -> bytes:
    """Under this the ledger notes their rows, as it does a file's under its path."""
    return f"MLflow {contents.key}".encode()


def entries_from(ledger: Ledger, source: MlflowSource) -> list[int]:
    """The entries that importing these experiments gave. Feedback only rates a session, so it gives none."""
    contents = read_experiments(source, Options(), partial(recall, ledger))
    seen = ledger.files.named(note_name(contents))
    traced = [ledger.entry(SessionKey(harness, session_id)) for harness, session_id in contents.sessions if harness]
    entry_ids = [*((*seen.rows, *seen.dropped) if seen else ()), *(entry.id for entry in traced if entry)]
    if not entry_ids:
        raise NotFoundError(f"no session of this home came from the {contents.name}; name those that were imported")
    return entry_ids


def store_sessions(importer: Importer, contents: Contents, options: Options) -> None:
    """Call it inside a transaction."""
    ledger, place = importer.intake.ledger, Path(contents.name)
    importer.corrects_category = False
    for count, (owner, session) in enumerate(contents.sessions.items(), 1):
        if owner.harness:
            findings: list[Finding] = [log] if (log := session.log) else []
            importer.take(place, [*findings, Statement(*owner, session.labels(options))], stamp_now())
        if owner in contents.ratings:
            try:
                _rate(importer.intake, owner, session, contents.ratings[owner])
            except InputError as error:
                importer.notices.append(Notice(error.reason).in_file(place))
        if count % _SESSIONS_AT_A_TIME == 0:
            ledger.let_others_write()
    ledger.cache.put(_cache_key(contents.key), -math.inf, msgspec.json.encode(contents.memory))


def follow_removals(intake: Intake, contents: Contents) -> int:
    """Of the rows that were imported before, remove the deleted ones, and take back the rewards that are gone.

    Returns how many sessions that removed.
    """
    known = intake.ledger.ids_in_use(list(contents.own_ids))
    stated: defaultdict[str | None, set[str]] = defaultdict(set)
    if known and (table := contents.table):
        for index, session_id in enumerate(table.session_ids):
            stated[session_id].update(table.fields_of(index))
    deleted = []
    for session_id in known:
        for entry in intake.ledger.entries_named(session_id):
            held = {name for name, value in entry.record.table.items() if value is not None}
            if session_id in contents.deleted_ids:
                deleted += [entry.id] if is_only_a_row(entry) else []
            elif gone := held.intersection(REWARD_FIELDS.values()) - stated[session_id]:
                intake.add(Record(*entry.record.key).claim("table", dict.fromkeys(gone), stamp_now()), latest=True)
    return forget(intake.ledger, deleted) if deleted else 0


def _rate(intake: Intake, owner: Owner, session: Traced, claims: dict[str, Any] | None) -> None:
    """A reward is taken back only where the trace that gave it is seen without it. It outlives that trace."""
    key = intake.key_for(owner.session_id, owner.harness)
    if claims is None:
        entry = intake.ledger.entry(key)
        held = entry.record.feedback if entry else {}
        if held.get("trace") not in {turn.id for turn in session.turns}:
            return
        claims = dict.fromkeys(held)
    intake.add(Record(*key).claim("feedback", claims, stamp_now()), latest=True)


def _cache_key(key: str) -> str:
    return f"mlflow {key}"
