"""Which of a record's threads count. A session's traces hold the same calls as its transcript, and only one may."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from effortgate.tracking.harnesses.threads import TRACES
from effortgate.tracking.sessions.record import BESIDE, LATER, Record, Thread

_PART = re.compile(rf"(?:(?:{LATER}|{BESIDE}) (\S+) )*")
"""What stands before the name of a thread of another session, whose work belongs to this one."""
_WINDING_DOWN = timedelta(seconds=1)
"""A turn's span ends a little after the transcript's last row."""


def counted_threads(record: Record) -> list[Thread]:
    """The transcript says more, so it counts, unless the traces show that the session has gone on since it was read."""
    threads = {name: record.threads[name] for name in sorted(record.threads)}
    for name in [name for name in threads if name.endswith(TRACES)]:
        part, part_id = _part_of(name)
        if name != part + TRACES:
            continue
        traced = threads.pop(name)
        transcript = {other: thread for other, thread in threads.items() if _part_of(other)[0] == part}
        if part_id not in threads and _shows_more(traced, list(transcript.values())):  # a subagent goes by its id
            if main := next((thread for thread in transcript.values() if thread.main), None):
                traced = replace(traced, project=traced.project or main.project, branch=main.branch)
            threads = {other: thread for other, thread in threads.items() if other not in transcript} | {name: traced}
    return [threads[name] for name in sorted(threads)]


def _part_of(name: str) -> tuple[str, str | None]:
    """A thread's prefix, and the id of the session that this names."""
    found = _PART.match(name)
    assert found
    return found[0], found[1]


def _shows_more(traced: Thread, transcript: Sequence[Thread]) -> bool:
    if not transcript or (traced.main and not any(thread.main for thread in transcript)):
        return True
    ends = [datetime.fromisoformat(thread.ended_at) for thread in transcript if thread.ended_at]
    if not ends or not traced.ended_at or datetime.fromisoformat(traced.ended_at) < max(ends) + _WINDING_DOWN:
        return False
    return _own_output([traced]) > _own_output([thread for thread in transcript if thread.main or not traced.main])


def _own_output(threads: Sequence[Thread]) -> int:
    return sum(part.output for thread in threads for part in thread.usage if not part.aside)
