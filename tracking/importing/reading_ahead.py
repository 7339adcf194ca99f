"""Reading many files at once, on several cores."""

import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.importing.files import Content, read_content, read_file

PARALLEL_FROM_BYTES = 32 * 2**20
FILES_PER_TASK = 32

_Transcript = tuple[list[ThreadLog], list[Notice]]
_unpack = msgspec.msgpack.Decoder(list[_Transcript]).decode


def _read_plain_transcripts(paths: Sequence[Path]) -> bytes:
    """In a worker: each file's threads and notices. A file without threads is left to the main process."""
    results: list[_Transcript] = []
    for path in paths:
        findings = read_file(path, Options())
        threads = [finding for finding in findings if isinstance(finding, ThreadLog)]
        notices = [finding for finding in findings if isinstance(finding, Notice)]
        is_plain = len(threads) + len(notices) == len(findings)
        results.append((threads, notices) if is_plain else ([], []))
    return msgspec.msgpack.encode(results)


def _as_findings(threads: list[ThreadLog], notices: list[Notice]) -> Content:
    return [*threads, *notices]


@contextmanager
def reading(paths: Sequence[Path], size: int, options: Options) -> Iterator[Iterator[Content]]:
    """Each file's content, in order. Where there is much to read, other processes read ahead."""
    # Only a fork starts quickly enough to pay, and it is safe only on Linux in a process with one thread.
    if size < PARALLEL_FROM_BYTES or len(paths) < 2 or sys.platform != "linux" or threading.active_count() > 1:
        yield (read_content(path, options) for path in paths)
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
            _as_findings(threads, notices) if threads else read_content(path, options)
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
