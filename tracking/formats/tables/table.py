"""Tables of results: CSV, TSV, JSON Lines or a JSON list, one session a row."""

import json
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, StoreError, quoted
from effortgate.tracking.basics.json_lines import load_document, loads, objects
from effortgate.tracking.basics.names import UNCATEGORIZED, UNKNOWN, canonical_model
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.export import unguard
from effortgate.tracking.formats.findings import Finding, Options, Statement
from effortgate.tracking.formats.tables.cells import Conventions, is_missing
from effortgate.tracking.formats.tables.columns import IGNORE, RECORD, TAG_PREFIX, cached_inside_input, map_columns
from effortgate.tracking.formats.tables.delimited import Delimited
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import Record, decode_record
from effortgate.tracking.sessions.settings import Settings

Rows = Iterable[tuple[int, dict[str, Any] | Notice]]

_NUMBERS = {"reward", "blocked_rate", "cost_usd", "duration_s", *values.TOKEN_FIELDS}
_DATES = {"started_at", "ended_at"}
_STATUS_WORDS = {
    **dict.fromkeys(("complete", "success", "succeeded", "ok", "done", "finished"), "completed"),
    **dict.fromkeys(("timed_out", "timedout"), "timeout"),
    **dict.fromkeys(("aborted", "cancelled", "canceled", "killed"), "interrupted"),
    **dict.fromkeys(("infra_error", "api_error", "rate_limited"), "infra_failure"),
}


def read_delimited(path: Path, options: Options) -> Iterator[Finding]:
    table = Delimited(path, options.columns)
    return _read(lambda: table, options, semicolons=table.separator == ";", text_only=True)


def read_json_lines(path: Path, options: Options) -> Iterator[Finding]:
    return _read(lambda: objects(path), options)


def read_json(path: Path, options: Options) -> Iterator[Finding]:
    """A JSON list of rows. Its "lines" are the positions in the list."""
    document = load_document(path)
    rows = [
        (number, item if isinstance(item, dict) else Notice("the item is not a JSON object", number))
        for number, item in enumerate(document if isinstance(document, list) else [document], 1)
    ]
    return _read(lambda: rows, options)


def _read(
    rows: Callable[[], Rows], options: Options, semicolons: bool = False, text_only: bool = False
) -> Iterator[Finding]:
    table = _Table(options, semicolons, text_only)
    for _, row in rows():
        if isinstance(row, dict):
            table.learn(row)
    table.settle()
    table.check_ids(rows)
    for line, row in rows():
        if isinstance(row, Notice):
            yield row
            continue
        try:
            yield table.statement(row, line)
        except InputError as error:
            yield Notice(error.reason, line)
    yield from (Notice(warning, refused=False) for warning in sorted(table.warnings))


class _Clash(InputError):
    """Two rows of one id disagree."""


class _Table:
    """Reads a table in two passes: first what its columns and conventions are, then its rows."""

    def __init__(self, options: Options, semicolons: bool, text_only: bool) -> None:
        self.warnings: set[str] = set()
        self._options = options
        self._text_only = text_only
        self._conventions = Conventions(options.date_order, semicolons)
        self._headers: dict[str, str | None] = {}
        self._fields: dict[str, str] = {}
        self._occurrences: Counter[str] = Counter()
        self._ids: dict[tuple[str | None, str], tuple[int, dict[str, Any]]] = {}
        self._usual: dict[str, str | None] = {}
        """Each header's field without `--column`."""

    def learn(self, row: dict[str, Any]) -> None:
        for header, value in row.items():
            if header not in self._headers:
                mine = {a: b for a, b in self._options.columns.items() if header in (a, b)}
                self._headers[header] = map_columns([header], mine).get(header)
                self._usual[header] = map_columns([header], {}).get(header)
            field = self._headers[header]
            if field in _NUMBERS:
                self._conventions.learn_number(field, value)
            elif field in _DATES:
                self._conventions.learn_date(value)

    def settle(self) -> None:
        if self._headers:
            self._fields = map_columns(list(self._headers), self._options.columns)
        self._cached_inside = cached_inside_input(self._fields)
        self._id_column = next((header for header, field in self._fields.items() if field == "session_id"), "")
        confirmed = "session" in self._id_column.lower() or "session_id" in (
            *self._options.columns,
            *self._options.columns.values(),
        )
        self._loose_id = None if confirmed else self._id_column

    def check_ids(self, rows: Callable[[], Rows]) -> None:
        """Refuse the whole table if its `id` numbers tasks. Its first rows would otherwise land under wrong ids."""
        column = self._loose_id
        if not column:
            return
        counts = Counter(str(row.get(column)) for _, row in rows() if isinstance(row, dict))
        if counts.total() == len(counts):
            return
        for line, row in rows():
            if isinstance(row, dict) and counts[str(row.get(column))] > 1:
                try:
                    self.statement(row, line)
                except _Clash as error:
                    raise InputError(error.reason, None, line) from None
                except InputError:
                    continue
        self._ids.clear()
        self._occurrences.clear()

    def statement(self, row: dict[str, Any], line: int) -> Statement:
        stated, tags = self._split(row)
        record = _record(stated.pop(RECORD)) if RECORD in stated else None
        harness = canonical_harness(values.text(stated.pop("harness"), "harness")) if "harness" in stated else None
        session_id = values.text(_as_text(stated.pop("session_id")), "session_id") if "session_id" in stated else None
        fields = values.checked(self._interpret(stated), tags)
        if record:
            if (harness, session_id) != record.key:
                raise InputError(f"the harness or session_id was changed; empty its {RECORD} cell to import the row")
            return Statement(
                harness, record.session_id, fields, line, record=record, priced=row.get("cost_source") == "priced"
            )
        if session_id is None:
            if all(name.startswith("tag.") for name in fields):
                raise InputError("the row says nothing about a session")
            content = self._identity(row)
            self._occurrences[content] += 1
            return Statement(harness, f"row-{content}-{self._occurrences[content]}", fields, line, anonymous=True)
        # Rows may add to one session, but rows that disagree on what it was are not one session.
        compared = [name for name in fields if self._loose_id or name in ("model", "effort")]
        first, said_before = self._ids.setdefault((harness, session_id), (line, {}))
        if differing := [name for name in compared if said_before.setdefault(name, fields[name]) != fields[name]]:
            raise _Clash(
                f"{self._id_column} {quoted(session_id)} is on line {first} too, with another {differing[0]}; "
                f"if it is not a session id, pass --column {self._id_column}=tag"
            )
        return Statement(harness, session_id, fields, line, loose_id=self._loose_id)

    def _identity(self, row: dict[str, Any]) -> str:
        """A row's content, however its file was saved and whatever `--column` makes of it."""
        cells = []
        for header, value in row.items():
            field = self._usual[header]
            if not is_missing(value):
                with suppress(InputError):
                    if field in _NUMBERS:
                        value = values.number(self._conventions.number(field, value), field)
                    elif field in _DATES:
                        value = self._conventions.date(field, value).isoformat()
                text = unicodedata.normalize("NFC", _as_text(value).strip())
                cells.append(ascii((field or header.strip().casefold(), text.casefold() if field else text)))
        return digest(sorted(cells), 20)

    def _split(self, row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        stated, tags = {}, {}
        exported = RECORD in row
        for header, value in row.items():
            field = self._fields.get(header)
            value = unguard(value) if exported and self._text_only else value
            if field == IGNORE or value is None or value == "":
                continue
            if field is None:
                tags[header.removeprefix(TAG_PREFIX)] = value
            elif field == "tags":
                tags |= _tags(value)
            elif field == "session_id" and not exported and str(value).lower() in ("none", "nan"):
                continue
            elif not is_missing(value) or (field == "session_id" and exported):
                if isinstance(value, dict | list) and field not in ("lessons", RECORD):
                    raise InputError(f"{header} {quoted(value)} is not a single value")
                stated[field] = value
        texts = {name: _as_text(value).strip() for name, value in tags.items() if value is not None}
        for name in [name for name, value in texts.items() if len(value) > values.MAX_TAG_VALUE]:
            self.warnings.add(f"values of {quoted(name)} over {values.MAX_TAG_VALUE:,} characters are not kept as tags")
            del texts[name]
        return stated, {name: value for name, value in texts.items() if value and name.strip()}

    def _interpret(self, stated: dict[str, Any]) -> dict[str, Any]:
        if (clock := stated.pop("time_of_day", None)) and "ended_at" in stated and ":" in str(clock):
            stated["ended_at"] = f"{stated['ended_at']} {clock}"
        for field, value in stated.items():
            if field in _NUMBERS:
                stated[field] = self._conventions.number(field, value)
            elif field in _DATES:
                stated[field] = self._conventions.date(field, value)
        if "status" in stated:
            word = str(stated["status"]).strip().lower().replace(" ", "_").replace("-", "_")
            if word not in (*values.STATUSES, *_STATUS_WORDS):
                raise InputError(
                    f"status {quoted(stated['status'])} is not one of {', '.join(values.STATUSES)}; "
                    "to keep the column as a tag, pass --column status=tag"
                )
            stated["status"] = _STATUS_WORDS.get(word, word)
        if stated.get("category") in (UNCATEGORIZED, UNKNOWN):
            del stated["category"]
        if canonical_model(str(stated.get("model", "")), {}) is None:
            stated.pop("model", None)
        if str(stated.pop("effort_source", "")).lower() == "hint" and "effort" in stated:
            stated.setdefault("selected_effort", stated.pop("effort"))
        source = values.choice(stated.pop("reward_source", "explicit"), "reward_source", values.REWARD_SOURCES)
        if source != "explicit" and "reward" in stated:
            stated[f"reward_{source}"] = stated.pop("reward")
        if self._cached_inside and "input_tokens" in stated:
            prompt, cached = (values.count(stated.get(name, 0), name) for name in ("input_tokens", "cache_read_tokens"))
            stated["input_tokens"] = prompt - cached if prompt >= cached else prompt
        return stated


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
    except RecursionError:
        raise InputError("a value is nested too deeply") from None


def _tags(value: Any) -> dict[str, Any]:
    """A `tags` column is a JSON object of tags. Anything else in it is one tag of that name."""
    try:
        parsed = loads(value.encode()) if isinstance(value, str) and value.startswith("{") else value
    except ValueError:
        parsed = value
    return parsed if isinstance(parsed, dict) else {"tags": value}


def _record(value: object) -> Record:
    try:
        record = decode_record(_as_text(value))
        msgspec.json.decode(msgspec.json.encode(derive(record, Settings())), type=SessionBrief)
    except StoreError as error:
        raise InputError(str(error)) from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"its {RECORD} cell is damaged ({error}); empty the cell to import the row") from None
    return record
