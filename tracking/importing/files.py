"""Reading one file, of any format."""

import stat
from collections.abc import Iterable
from pathlib import Path

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.formats.detection import TableFormat, format_of
from effortgate.tracking.formats.findings import Finding, Options, Reader, Source, Statement
from effortgate.tracking.formats.tables.table import Table
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.sessions.record import SessionKey, stamp_now

Transcripts = list[tuple[Path, list[Finding]]]
"""A session's files, each with what was found in it."""

Content = list[Finding] | Table | Notice
"""What a file holds. A lone notice says why nothing could be read."""


class UnknownFile(Notice):
    """A file of no known format. Inside a folder that is no fault."""


def read_content(path: Path, options: Options, transcripts_only: bool = False) -> Content:
    """Never raises for a fault of the file."""
    file_format = None
    findings: list[Finding] = []
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError("is not a regular file")
        file_format = format_of(path, options)
        if transcripts_only and not (isinstance(file_format, Reader) and file_format.is_transcript):
            raise InputError("is a table, not a transcript; use `effortgate import`")
        if isinstance(file_format, TableFormat):
            return Table(file_format.read_grid(path, options.columns), options)
        for finding in file_format.read(path, options):
            if isinstance(finding, ThreadLog | Statement):
                _check_names(finding)
            findings.append(finding)
    except (OSError, InputError, UnicodeError) as error:
        notice = _notice_of(error, path, was_recognised=file_format is not None)
        return [*findings, notice] if findings else notice
    if all(isinstance(finding, Source) for finding in findings):
        findings.append(Notice("holds no session", refused=False))
    return findings


def read_file(path: Path, options: Options, transcripts_only: bool = True) -> list[Finding]:
    """What a transcript holds. A fault of the file is a finding too, and so is its being a table."""
    content = read_content(path, options, transcripts_only)
    assert not isinstance(content, Table)
    return [content] if isinstance(content, Notice) else content


def file_stamp(path: Path) -> int:
    """Of two files, the one saved later is the newer, in whichever order they are imported."""
    return min(path.stat().st_mtime_ns // 1000, stamp_now())


def _notice_of(error: OSError | InputError | UnicodeError, path: Path, was_recognised: bool) -> Notice:
    if isinstance(error, OSError):
        return Notice(unreadable(error, path).reason)
    if not isinstance(error, InputError):
        return Notice("holds a name that is not valid Unicode")
    kind = Notice if was_recognised and not error.reason.startswith("is not a known") else UnknownFile
    is_about_another_file = error.path is not None and Path(error.path) != path
    return kind(reason=str(error)) if is_about_another_file else kind(reason=error.reason, line=error.line)


def _check_names(finding: ThreadLog | Statement) -> None:
    """These become keys and tags, and one that a store cannot hold would stop every later sync.

    They pass the same checks as a table's, so that an export can be imported again.
    """
    finding.session_id = values.text(finding.session_id, "session id")
    names = {("harness", finding.harness)}
    if isinstance(finding, ThreadLog):
        for model, effort in {(call.model, call.effort) for call in finding.calls}:
            names |= {("model", model), ("effort", effort)}
    else:
        names.add(("session id", finding.formerly))
    for kind, name in names:
        if name and name.strip():
            values.CHECKS.get(kind, values.text)(name, kind)


def with_companions(path: Path) -> list[Path]:
    """A transcript and the files of its subagents."""
    try:
        file_format = format_of(path, Options()) if path.is_file() else None
        return [path, *sorted(file_format.companions(path))] if isinstance(file_format, Reader) else [path]
    except (OSError, InputError):
        return [path]


def transcript_session(path: Path, findings: Iterable[Finding]) -> SessionKey | None:
    """The session that a transcript is of. A resumed one begins with rows of its predecessor."""
    keys = [
        SessionKey(finding.harness, finding.session_id)
        for finding in findings
        if isinstance(finding, ThreadLog | Statement) and finding.harness
    ]
    return next((key for key in keys if key.session_id == path.stem), keys[-1] if keys else None)


def read_transcript(path: Path) -> tuple[SessionKey, Transcripts]:
    """One session's transcript and those of its subagents, with the session's identity."""
    found = [(file, read_file(file, Options())) for file in with_companions(path)]
    key = transcript_session(path, found[0][1])
    if key is None:
        problem = next((finding for finding in found[0][1] if isinstance(finding, Notice)), Notice("holds no session"))
        raise InputError(problem.reason, path, problem.line)
    return key, found
