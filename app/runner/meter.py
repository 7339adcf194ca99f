"""What a running agent has spent so far, from its growing log."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from effortgate.tracking.basics.databases import write_ahead_log
from effortgate.tracking.basics.times import now
from effortgate.tracking.formats.detection import file_of
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.importing.files import transcript_findings
from effortgate.tracking.importing.inputs import with_companions
from effortgate.tracking.ledger.billing import summarise
from effortgate.tracking.ledger.seen_files import state_of
from effortgate.tracking.sessions.prices import likely_price
from effortgate.tracking.sessions.settings import Settings
from effortgate.tracking.sessions.spending import spending_of

_SHARE_OF_TIME = 0.1
"""A long log is read less often, so that only so much of the time goes to it; but at least every second."""


class Reading(NamedTuple):
    """In dollars. Neither figure ever falls, even if the log is cut."""

    priced: float = 0.0
    """Without what has no price."""
    likely: float = 0.0
    """With a guess for that. A client may know a new model's price, and state its bill only at its end."""


class Meter:
    """Prices a session as the ledger will. `find` gives its transcripts, once there are any."""

    def __init__(self, find: Callable[[], Iterable[Path]], settings: Settings) -> None:
        self._find, self._settings = find, settings
        self._read: dict[Path, tuple[object, list[ThreadLog]]] = {}
        self._not_before = 0.0
        self._reading = Reading()

    def read(self) -> Reading:
        if time.monotonic() >= self._not_before:
            began = time.thread_time()
            if self._read_what_has_grown():
                self._reading = Reading(*map(max, self._reading, self._price()))
            self._not_before = time.monotonic() + min(1.0, (time.thread_time() - began) / _SHARE_OF_TIME)
        return self._reading

    def _read_what_has_grown(self) -> bool:
        states = {path: _state(path) for transcript in self._find() for path in with_companions(transcript)}
        grown = [path for path, state in states.items() if path not in self._read or self._read[path][0] != state]
        for path in grown:
            self._read[path] = states[path], [log for log in transcript_findings(path) if isinstance(log, ThreadLog)]
        return bool(grown)

    def _price(self) -> Reading:
        logs = [log for _, in_file in self._read.values() for log in in_file]
        threads = [summarise(log, [other for other in logs if _is_relative(log, other)]) for log in logs]
        known = likely = spending_of({}, threads, None, now(), self._settings)
        if guesses := {model: price for model in known["unpriced_models"] if (price := likely_price(model))}:
            guessing = replace(self._settings, prices=guesses | self._settings.prices)
            likely = spending_of({}, threads, None, now(), guessing)
        return Reading(known["cost_usd"] or 0.0, likely["cost_usd"] or 0.0)


def _state(transcript: Path) -> object:
    """A session in a database grows in the file beside that."""
    file = file_of(transcript)
    return state_of(file), file != transcript and state_of(write_ahead_log(file))


def _is_relative(log: ThreadLog, other: ThreadLog) -> bool:
    """Whether the other may hold calls that this one only repeats."""
    return other is not log and (log.shared_calls or other.name == log.parent)
