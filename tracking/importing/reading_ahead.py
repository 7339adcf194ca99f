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
from effortgate.tracking.formats.findings import Finding, Options, Source, Statement
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.importing.files import Content, read_content

PARALLEL_FROM_BYTES = 32 * 2**20
FILES_PER_TASK = 32


class _PackedNotice(msgspec.Struct, tag=True):
    """A notice on its way from a worker."""

    reason: str
    line: int | None
    refused: bool


_Packed = ThreadLog | Statement | Source | _PackedNotice
_decode = msgspec.msgpack.Decoder(list[list[_Packed] | None]).decode


def _read_transcripts(paths: Sequence[Path]) -> bytes:
    """In a worker: each file's findings. None leaves a table, or a file that cannot be read, to the main process."""
    results: list[list[_Packed] | None] = []
    for path in paths:
        content = read_content(path, Options(), transcripts_only=True)
        results.append(list(map(_pack, content)) if isinstance(content, list) else None)
    return msgspec.msgpack.encode(results)


def _pack(finding: Finding) -> _Packed:
    return _PackedNotice(finding.reason, finding.line, finding.refused) if isinstance(finding, Notice) else finding


def _unpack(packed: _Packed) -> Finding:
    return Notice(packed.reason, packed.line, packed.refused) if isinstance(packed, _PackedNotice) else packed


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
        results = (result for encoded in pool.map(_read_transcripts, tasks) for result in _decode(encoded))
        yield (
            read_content(path, options) if packed is None else list(map(_unpack, packed))
            for path, packed in zip(paths, results, strict=True)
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
