"""What a file of any format holds. Many files are read at once, on several cores."""

import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import msgspec

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import ROWS_LOOKED_AT
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.formats.detection import TableFormat, file_of, format_of
from effortgate.tracking.formats.findings import Finding, Options, Reader, Source, Statement
from effortgate.tracking.formats.other_logs import OtherLogError, refuse_conversation
from effortgate.tracking.formats.tables.grid import NOT_A_TABLE
from effortgate.tracking.formats.tables.table import Table
from effortgate.tracking.formats.tables.typed import read_dataframe
from effortgate.tracking.from_mlflow.source import MlflowSource
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.importing.inputs import Found, Input, with_companions
from effortgate.tracking.importing.side_files import client_around
from effortgate.tracking.importing.workers import can_fork, working_ahead
from effortgate.tracking.sessions.record import SessionKey, stamp_now

PARALLEL_FROM_BYTES = 32 * 2**20
_BYTES_PER_TASK = 8 * 2**20
_FILES_PER_TASK = 64
_TASKS_AHEAD = 32
_MOST_WORKERS = 8


Transcripts = list[tuple[Path, list[Finding]]]
"""A session's files, each with what was found in it."""
Content = list[Finding] | Table | Notice
"""What a file holds. A lone notice says why nothing could be read, and whether that is a fault."""


class Notices:
    """What is wrong with the inputs of one import or comparison."""

    def __init__(self) -> None:
        self.faults: list[Notice] = []
        """The refusals and the warnings, in the order in which they were met."""
        self.passed_over: list[Notice] = []
        """Files inside a folder that hold nothing known, which is no fault."""
        self.refused_files: list[Notice] = []
        """Those of `faults` that refuse a whole input."""

    def leave_out(self, path: Path, why: Notice) -> None:
        """Note a file of which nothing is taken."""
        notice = why.in_file(path)
        if notice.refused:
            self.refused_files.append(notice)
            self.faults.append(notice)
        else:
            self.passed_over.append(notice)

    def add_all(self, path: Path, notices: Iterable[Notice], refusals: Iterable[Notice]) -> None:
        """For an input of several parts, of which `refusals` leave out whole ones."""
        self.faults += (notice.in_file(path) for notice in notices)
        for refusal in refusals:
            self.leave_out(path, refusal)

    @property
    def refusals(self) -> list[Notice]:
        return [notice for notice in dict.fromkeys(self.faults) if notice.refused]

    @property
    def warnings(self) -> list[Notice]:
        return [notice for notice in dict.fromkeys(self.faults) if not notice.refused]


@contextmanager
def reading_files(files: Sequence[Found], sizes: Sequence[int], options: Options) -> Iterator[Iterator[Content]]:
    """Each file's content, in order. Where there is much to read, other processes read the transcripts ahead."""

    def read_here(file: Found) -> Content:
        return _content_of(file.path, options, found_in=None if file.is_named else file.scope)

    def read_in_worker(task: slice) -> _PackedFiles:
        contents = (_content_of(file.path, Options(), transcripts_only=True) for file in files[task])
        return [list(map(_pack, content)) if isinstance(content, list) else None for content in contents]

    if sum(sizes) < PARALLEL_FROM_BYTES or len(files) < 2 or not can_fork():
        yield map(read_here, files)
        return
    with working_ahead(read_in_worker, _tasks(sizes), _PackedFiles, _TASKS_AHEAD, _MOST_WORKERS) as results:
        yield (
            read_here(file) if packed is None else list(map(_unpack, packed))
            for file, packed in zip(files, chain.from_iterable(results), strict=True)
        )


def read_frames(inputs: Sequence[Input], options: Options) -> Iterator[Table | Notice]:
    """Each DataFrame among the inputs as a table, or why it is refused."""
    for frame in (item for item in inputs if not isinstance(item, Path | MlflowSource)):
        try:
            yield Table(read_dataframe(frame, options.columns), options)
        except InputError as error:
            yield Notice(error.reason, error.line)


def transcript_findings(path: Path) -> list[Finding]:
    """What one transcript holds. A fault of the file is a finding too, and so is its being a table."""
    content = _content_of(path, Options(), transcripts_only=True)
    assert not isinstance(content, Table)
    return [content] if isinstance(content, Notice) else content


def read_transcript(path: Path) -> tuple[SessionKey, Transcripts]:
    """One session's transcript and those of its subagents, with the session's identity."""
    found = [(file, transcript_findings(file)) for file in with_companions(path)]
    key = transcript_session(path, found[0][1])
    if key is None:
        problem = next((finding for finding in found[0][1] if isinstance(finding, Notice)), Notice("holds no session"))
        raise InputError(problem.reason, path, problem.line)
    return key, found


def transcript_session(path: Path, findings: Iterable[Finding]) -> SessionKey | None:
    """The session that a transcript is of. A resumed one begins with rows of its predecessor."""
    keys = [
        SessionKey(finding.harness, finding.session_id)
        for finding in findings
        if isinstance(finding, ThreadLog | Statement) and finding.harness
    ]
    return next((key for key in keys if key.session_id == path.stem), keys[-1] if keys else None)


def file_stamp(path: Path) -> int:
    """Of two files, the one saved later is the newer, in whichever order they are imported."""
    return min(path.stat().st_mtime_ns // 1000, stamp_now())


def _content_of(
    path: Path, options: Options, *, found_in: str | None = None, transcripts_only: bool = False
) -> Content:
    """Never raises for a fault of the file. `found_in` is the named folder, for a file that was not named."""
    is_named = found_in is None
    file_format = None
    findings: list[Finding] = []
    try:
        file = file_of(path)
        if not stat.S_ISREG(file.stat().st_mode):
            raise InputError("is not a regular file")
        file_format = format_of(file, options)
        if transcripts_only and not (isinstance(file_format, Reader) and file_format.is_transcript):
            raise InputError("is a table, not a transcript; use `effortgate import`")
        if isinstance(file_format, TableFormat):
            return _table_in(path, file_format, options, found_in)
        for finding in file_format.read(path, options):
            if isinstance(finding, ThreadLog | Statement):
                _check_names(finding)
            findings.append(finding)
    except (OSError, InputError, UnicodeError) as error:
        notice = _notice_of(error, path, is_named or bool(findings), was_recognised=file_format is not None)
        return [*findings, notice] if findings else notice
    if all(isinstance(finding, Source) for finding in findings):
        findings.append(Notice("holds no session", refused=False))
    return findings


def _table_in(path: Path, table_format: TableFormat, options: Options, found_in: str | None) -> Table | Notice:
    if found_in is not None and (client := client_around(path, found_in)):
        return Notice(f"is a side file of {client.title}; name it to read it as a table", refused=False)
    grid = table_format.read_grid(path, options.columns)
    refuse_conversation(map(grid.row, range(min(len(grid), ROWS_LOOKED_AT))), options.columns)
    table = Table(grid, options)
    return Notice(NOT_A_TABLE, refused=False) if found_in is not None and _is_a_description(path, table) else table


def _notice_of(error: OSError | InputError | UnicodeError, path: Path, is_named: bool, was_recognised: bool) -> Notice:
    """A file of no known format is no fault, unless the user named it."""
    if isinstance(error, OSError):
        return Notice(unreadable(error, path).reason)
    if not isinstance(error, InputError):
        return Notice("holds a name that is not valid Unicode")
    is_unknown = isinstance(error, OtherLogError) or error.reason.startswith("is not a known")
    refused = is_named or (was_recognised and not is_unknown)
    is_about_another_file = error.path is not None and Path(error.path) != path
    return Notice(str(error), refused=refused) if is_about_another_file else Notice(error.reason, error.line, refused)


def _check_names(finding: ThreadLog | Statement) -> None:
    """These become keys and tags, and one that a store cannot hold would stop every later sync.

    They pass the same checks as a table's, so that an export can be imported again.
    """
    finding.session_id = values.text(finding.session_id, "session id")
    names = {("harness", finding.harness)}
    if isinstance(finding, ThreadLog):
        calls = chain(finding.calls, *(bill.by_model for bill in finding.bills))
        for model, effort in {(call.model, call.effort) for call in calls}:
            names |= {("model", model), ("effort", effort)}
    else:
        names |= {("session id", finding.formerly), ("harness", finding.replaces and finding.replaces.harness)}
    for kind, name in names:
        if name and name.strip():
            values.CHECKS.get(kind, values.text)(name, kind)


def _is_a_description(path: Path, table: Table) -> bool:
    """Whether it is a lone JSON object that is no row of results, such as a benchmark's settings."""
    if path.suffix.lower() != ".json" or len(table) != 1:
        return False
    is_nested = any(notice.reason.endswith("is not a single value") for notice in table.notices())
    has_result = any(name.startswith(("reward", "cost_usd", "journal_path")) for name in table.field_names)
    return is_nested or not has_result


def _tasks(sizes: Sequence[int]) -> list[slice]:
    """Runs of files that take about equally long to read."""
    tasks = []
    start = size_so_far = 0
    for end, size in enumerate(sizes, 1):
        size_so_far += size
        if size_so_far >= _BYTES_PER_TASK or end - start == _FILES_PER_TASK or end == len(sizes):
            tasks.append(slice(start, end))
            start, size_so_far = end, 0
    return tasks


class _PackedNotice(msgspec.Struct, tag=True):
    """A notice on its way from a worker."""

    reason: str
    line: int | None
    refused: bool


_Packed = ThreadLog | Statement | Source | _PackedNotice
_PackedFiles = list[list[_Packed] | None]
"""None leaves a table, or a file that cannot be read, to the main process."""


def _pack(finding: Finding) -> _Packed:
    return _PackedNotice(finding.reason, finding.line, finding.refused) if isinstance(finding, Notice) else finding


def _unpack(packed: _Packed) -> Finding:
    return Notice(packed.reason, packed.line, packed.refused) if isinstance(packed, _PackedNotice) else packed
