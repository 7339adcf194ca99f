"""Reading files of any format: finding them, and reading many at once."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.formats.detection import reader_for
from effortgate.tracking.formats.findings import Finding, Options, Statement
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.sessions.record import SessionKey

JOURNAL_SUFFIXES = (".md", ".markdown")
SUFFIXES = (".jsonl", ".ndjson", ".json", ".zst", ".csv", ".tsv", *JOURNAL_SUFFIXES)
"""What is looked at inside a folder. A file that is named is read whatever it is called."""
PARALLEL_FROM_BYTES = 32 * 2**20
FILES_PER_TASK = 32
_NOT_LOGS = ("node_modules", "mlruns", "__pycache__")

Transcripts = list[tuple[Path, list[Finding]]]
"""A session's files, each with what was found in it."""


class UnknownFile(Notice):
    """A file of no known format. Inside a folder that is no fault."""


def walk(folder: Path, problems: list[tuple[Path, Notice]]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        problems.append((Path(error.filename), Notice(unreadable(error, folder).reason)))

    for parent, folders, names in os.walk(folder, onerror=note):
        folders[:] = sorted(name for name in folders if name not in (*_NOT_LOGS, ".git", ".venv"))
        here = Path(parent)
        yield from (here / name for name in sorted(names) if name.lower().endswith(SUFFIXES) and name[:2] != "._")


def read_file(path: Path, options: Options, transcripts_only: bool = False) -> Iterator[Finding]:
    """Never raises for a fault of the file: that is a finding too."""
    reader = None
    try:
        path.stat()
        if not path.is_file():
            raise InputError("is not a regular file")
        reader = reader_for(path, options)
        if transcripts_only and not reader.is_transcript:
            raise InputError("is a table, not a transcript; use `effortgate import`")
        found = False
        for finding in reader.read(path, options):
            if isinstance(finding, ThreadLog | Statement):
                _check_names(finding)
            found |= isinstance(finding, ThreadLog | Statement | Notice)
            yield finding
        if not found:
            yield Notice("holds no session", refused=False)
    except OSError as error:
        yield Notice(unreadable(error, path).reason)
    except InputError as error:
        elsewhere = error.path is not None and Path(error.path) != path
        problem = UnknownFile if reader is None or error.reason.startswith("is not a known") else Notice
        yield problem(str(error)) if elsewhere else problem(error.reason, error.line)
    except UnicodeError:
        yield Notice("holds a name that is not valid Unicode")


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
        return [path, *sorted(reader_for(path, Options()).companions(path))] if path.is_file() else [path]
    except (OSError, InputError):
        return [path]


def transcript_session(path: Path, findings: Iterable[Finding]) -> SessionKey | None:
    """The session that a transcript is of. A resumed one begins with rows of its predecessor."""
    keys = [SessionKey(f.harness, f.session_id) for f in findings if isinstance(f, ThreadLog | Statement) and f.harness]
    return next((key for key in keys if key[1] == path.stem), keys[-1] if keys else None)


_Transcript = tuple[list[ThreadLog], list[Notice]]
_unpack = msgspec.msgpack.Decoder(list[_Transcript]).decode


def _read_plain_transcripts(paths: Sequence[Path]) -> bytes:
    """In a worker: each file's threads and notices. A file without threads is left to the main process."""
    results: list[_Transcript] = []
    for path in paths:
        findings = list(read_file(path, Options(), transcripts_only=True))
        threads = [finding for finding in findings if isinstance(finding, ThreadLog)]
        notices = [finding for finding in findings if isinstance(finding, Notice)]
        is_plain = len(threads) + len(notices) == len(findings)
        results.append((threads, notices) if is_plain else ([], []))
    return msgspec.msgpack.encode(results)


@contextmanager
def reading(paths: Sequence[Path], size: int, options: Options) -> Iterator[Iterator[Iterable[Finding]]]:
    """Each file's findings, in order. Where there is much to read, other processes read ahead."""
    # Only a fork starts quickly enough to pay, and it is safe only on Linux in a process with one thread.
    if size < PARALLEL_FROM_BYTES or len(paths) < 2 or sys.platform != "linux" or threading.active_count() > 1:
        yield (read_file(path, options) for path in paths)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    workers = min(8, len(os.sched_getaffinity(0)))
    step = max(1, min(FILES_PER_TASK, len(paths) // workers))
    tasks = [paths[start : start + step] for start in range(0, len(paths), step)]
    pool = ProcessPoolExecutor(workers, get_context("fork"), _follow_parent, (os.getpid(),))
    try:
        results = (findings for packed in pool.map(_read_plain_transcripts, tasks) for findings in _unpack(packed))
        yield (
            [*threads, *notices] if threads else read_file(path, options)
            for path, (threads, notices) in zip(paths, results, strict=True)
        )
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and ends if the parent is killed."""
    import signal

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def read_transcript(path: Path) -> tuple[SessionKey, Transcripts]:
    """One session's transcript and those of its subagents, with the session's identity."""
    found = [(file, list(read_file(file, Options(), transcripts_only=True))) for file in with_companions(path)]
    key = transcript_session(path, found[0][1])
    if key is None:
        problem = next((finding for finding in found[0][1] if isinstance(finding, Notice)), Notice("holds no session"))
        raise InputError(problem.reason, path, problem.line)
    return key, found
