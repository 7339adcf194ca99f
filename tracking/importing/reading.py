"""Reading files, DataFrames and MLflow experiments into the sessions that `import` would store, with no home.

A table's rows become sessions directly. Only inputs that bear on each other, as transcripts do that share calls, are
joined up in a scratch ledger, by the code that stores an import.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.rewards import Rewards
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.formats.findings import Options, Statement
from effortgate.tracking.formats.tables.table import Table, overlap_notice
from effortgate.tracking.from_mlflow.source import MlflowSource
from effortgate.tracking.importing.files import Notices, read_frames, reading_files
from effortgate.tracking.importing.inputs import DATAFRAME, EVERYWHERE, Found, Input, find_inputs
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import Record, first_wins, merge, stamp_now
from effortgate.tracking.sessions.settings import Settings

if TYPE_CHECKING:
    from effortgate.tracking.importing.batch import Batch

_SHARED = ("model", "effort", "selected_effort", "category", "status")
"""What many rows have in common, and takes rules to derive."""
_COPIED = {"cost_usd", "duration_s", *TOKEN_FIELDS}
"""What a session has just as its row states it."""


_Contents = Counter[tuple[str | None, str]]
"""How often a table has each harness and content, among its rows without an id."""


_Tables = list[tuple[Found, Table]]


class Reading(NamedTuple):
    """What the inputs hold."""

    sessions: list[SessionBrief]
    """In no particular order. A session's task is its tag `task`."""
    refused_rows: list[SessionBrief]
    """Each row that was refused alone, with what can be read of its harness, model, effort, category and tags."""
    notices: list[Notice]
    """Each names its file. `refused` is true for a row or a whole file that was left out for a fault."""
    refused_files: list[Notice]
    """Those of `notices` about an input that gave nothing at all. Comparing the rest would ignore it."""
    arm: str | None = None
    """What tells the runs apart, where MLflow evaluations were read."""


def read_sessions(inputs: Sequence[Input], options: Options, settings: Settings, tag_files: bool = False) -> Reading:
    """Make `options` with `reading_options`. A fault in an input is a notice, and is never raised.

    With `tag_files`, the rows of several tables get the tag `file`, for results that are saved one arm to a file.
    """
    noted = Notices()
    with _Joiner(options, settings, noted) as joiner:
        tables = _read_inputs(inputs, options, noted, joiner)
        arm = None
        for source in inputs:
            if isinstance(source, MlflowSource):
                arm = _read_experiments(source, options, noted, joiner, tables) or arm
        plain_tables = joiner.take_linked(tables)
        sessions = joiner.sessions()
    notices = [*noted.refusals, *noted.passed_over, *noted.warnings]
    rows = _RowSessions(options, settings)

    def sessions_of(file: Found, statements: Iterator[Statement]) -> Iterator[SessionBrief]:
        for statement in statements:
            if tag_files and len(tables) > 1:
                statement.fields.setdefault("tag.file", str(file.path))
            yield rows.session_of(statement)

    earlier: list[tuple[Path, _Contents]] = []
    for number, (file, table) in enumerate(plain_tables, 1):
        repeated: _Contents = Counter()
        if len(plain_tables) > 1:
            repeated = _repeated_rows(file.path, table, earlier, options, notices)
        sessions += sessions_of(file, _one_for_each_session(table, number, repeated))
        notices += (notice.in_file(file.path) for notice in table.notices())
    refused_rows = [row for file, table in tables for row in sessions_of(file, table.refused_rows())]
    return Reading(sessions, refused_rows, notices, noted.refused_files, arm)


def _read_inputs(inputs: Sequence[Input], options: Options, notices: Notices, joiner: "_Joiner") -> _Tables:
    """Returns the tables. Transcripts and journals go to the joiner."""
    found, _ = find_inputs(inputs, notices.faults)
    files = [file for file in found if not file.is_journal]
    sizes = [os.path.getsize(file.path) if os.path.isfile(file.path) else 0 for file in files]
    tables = []
    with reading_files(files, sizes, options) as contents:
        frames = zip(repeat(DATAFRAME), read_frames(inputs, options))
        for file, content in chain(zip(files, contents, strict=True), frames):
            if isinstance(content, Table):
                tables.append((file, content))
            elif isinstance(content, Notice):
                notices.leave_out(file.path, content)
            else:
                joiner.batch.store(file, content)
    if journals := [file for file in found if file.is_journal]:
        joiner.batch.store_journals(journals)
    return tables


def _read_experiments(
    source: MlflowSource, options: Options, notices: Notices, joiner: "_Joiner", tables: _Tables
) -> str | None:
    """Adds their table to `tables`, and their traced sessions to the joiner. Returns what tells evaluations apart."""
    from effortgate.tracking.from_mlflow.reading import read_experiments

    contents = read_experiments(source, options)
    notices.add_all(Path(contents.name), contents.notices, contents.refusals)
    if contents.table is not None:
        tables.append((Found(Path(contents.name), EVERYWHERE, is_named=True), contents.table))
    if contents.sessions:
        joiner.batch.store_traced(contents)
    return contents.arm


class _Joiner(ExitStack):
    """A scratch ledger, which is made only once something is put in it."""

    def __init__(self, options: Options, settings: Settings, notices: Notices) -> None:
        super().__init__()
        self._options, self._settings, self._notices = options, settings, notices
        self._batch: Batch | None = None

    @property
    def batch(self) -> "Batch":
        if self._batch is None:
            from effortgate.tracking.importing.batch import scratch_batch

            self._batch = self.enter_context(scratch_batch(self._options, self._settings, self._notices))
        return self._batch

    def take_linked(self, tables: _Tables) -> _Tables:
        """Take the tables that name journals, or sessions that another input has too. Returns the others."""
        holders = Counter(name for _, table in tables for name in set(table.session_ids) if name)
        if holders:
            holders.update(session.session_id for session in self.sessions())
        plain = []
        for file, table in tables:
            if table.names_journals or any(name and holders[name] > 1 for name in table.session_ids):
                self.batch.store(file, table)
            else:
                plain.append((file, table))
        return plain

    def sessions(self) -> list[SessionBrief]:
        return self._batch.ledger.briefs() if self._batch else []


def _repeated_rows(
    path: Path, table: Table, earlier: list[tuple[Path, _Contents]], options: Options, notices: list[Notice]
) -> _Contents:
    """The rows that an earlier table has counted already: all of a copy's, and with `--join` any equal ones."""
    without_ids = (index for index in table.good_rows() if table.session_ids[index] is None)
    contents = Counter((table.harnesses[index], table.contents[index]) for index in without_ids)
    repeated: _Contents = Counter()
    for other, theirs in earlier:
        if contents and contents == theirs:
            notices.append(Notice(f"it has the same rows as {other}, so they count once", refused=False).in_file(path))
            return contents
    for other, theirs in earlier:
        if options.join:
            repeated |= contents & theirs
        elif overlap := contents & theirs:
            notices.append(overlap_notice(overlap.total(), str(other)).in_file(path))
            break
    earlier.append((path, contents))
    return repeated


def _one_for_each_session(table: Table, number: int, repeated: _Contents) -> Iterator[Statement]:
    """A table's statements, without the repeated ones. Of rows that share an id, the later adds to the earlier."""
    with_ids: dict[tuple[str | None, str], Statement] = {}
    for index, statement in table.statements():
        if statement.session_id:
            first = with_ids.setdefault((statement.harness, statement.session_id), statement)
            first.fields.update(statement.fields)
        elif repeated and repeated[statement.harness, table.contents[index]] > 0:
            repeated[statement.harness, table.contents[index]] -= 1
        else:
            statement.session_id = f"row-{number}-{index + 1}"
            yield statement
    yield from with_ids.values()


class _RowSessions:
    """Gives the session that importing a row would. Rows of one kind are derived once, and their figures copied in."""

    def __init__(self, options: Options, settings: Settings) -> None:
        self._options, self._settings = options, settings
        self._patterns: dict[tuple[Any, ...], SessionBrief] = {}

    def session_of(self, statement: Statement) -> SessionBrief:
        fields = statement.fields
        needs_pricing = "input_tokens" in fields and "cost_usd" not in fields
        if statement.record or needs_pricing:
            return self._derive(statement)
        own: dict[str, Any] = {"session_id": statement.session_id, "tags": {}}
        for name, value in fields.items():
            if name in _SHARED or name == "reward":
                continue
            if name in _COPIED:
                own[name] = value
            elif name.startswith("tag."):
                own["tags"][name.removeprefix("tag.")] = value
            elif name == "ended_at":
                own[name] = datetime.fromisoformat(value)
            else:
                return self._derive(statement)
        pattern = self._pattern_of(statement)
        if "reward" in fields:
            own["rewards"] = Rewards(explicit=fields["reward"])
            own["reward"] = None if pattern.reward is None else fields["reward"]
        return msgspec.structs.replace(pattern, **own)

    def _pattern_of(self, statement: Statement) -> SessionBrief:
        fields = statement.fields
        kind = (statement.harness, "reward" in fields, "cost_usd" in fields, *map(fields.get, _SHARED))
        if kind not in self._patterns:
            shared = {name: fields[name] for name in (*_SHARED, "reward", "cost_usd") if name in fields}
            self._patterns[kind] = self._derive(Statement(statement.harness, "", shared))
        return self._patterns[kind]

    def _derive(self, statement: Statement) -> SessionBrief:
        record = Record(statement.harness or self._options.harness or UNKNOWN, statement.session_id)
        if self._options.category:
            record.claim("fill", {"category": self._options.category}, first_wins())
        record.claim("table", statement.edited_fields(self._settings), stamp_now())
        if statement.record:
            record = merge(statement.record, record)
        return decode_brief(msgspec.json.encode(derive(record, self._settings)))
