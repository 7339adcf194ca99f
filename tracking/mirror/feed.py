"""Finding what changed in an MLflow experiment, without trusting any machine's clock.

Each home numbers its batches of writes. It tags every run with the batch, and then announces the number in a tag of
the experiment. A reader keeps the last number that it has read from each writer.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import BATCH, Run
from effortgate.tracking.mirror.target import without_secrets

_WRITER = "effortgate.writer."
_DIGITS = 10


class _Place(msgspec.Struct):
    """What the ledger keeps of a feed."""

    target: list[Any]
    read: dict[str, int]
    writing: bool


class Feed:
    """One home's place in the batches that were written to the MLflow experiment `name`."""

    def __init__(self, store: ClientStore, ledger: Ledger, name: str) -> None:
        self.experiment = store.experiment(name)
        self._store = store
        self._ledger = ledger
        self._key = f"feed {name}"
        if ledger.meta("writer") is None:
            ledger.set_meta("writer", os.urandom(8).hex())
        # A copy of a home, elsewhere or on another machine, is another writer.
        self._me = digest([ledger.meta("writer"), socket.gethostname(), str(store.artifacts)], 12)
        self._announced = {
            key.removeprefix(_WRITER): int(number)
            for key, number in self.experiment.tags.items()
            if key.startswith(_WRITER) and str(number).isdecimal()
        }
        """The last batch of each writer. A tag that someone has spoilt counts as gone, so all is read again."""

        self._target = [without_secrets(store.uri, store.uri), self.experiment.id, self.experiment.created]
        try:
            state = msgspec.convert(ledger.meta(self._key), _Place)
        except msgspec.ValidationError:  # there is none yet, or it is damaged
            state = _Place(target=[], read={}, writing=False)
        rewound = any(self._announced.get(writer, 0) < number for writer, number in state.read.items())
        self.is_new = state.target != self._target or rewound
        """Whether this is another store than last time, or an older backup of it."""
        self._read: dict[str, int] = {} if self.is_new else state.read
        self._was_interrupted = self.is_new or state.writing

    def changes(self, everything: bool = False) -> Iterator[list[Run]]:
        """Pages of the runs written since the last call. Store each page before asking for the next."""
        if self.is_new or everything:
            yield from self._store.search(self.experiment)
        else:
            for writer, last in self._announced.items():
                first_unread = self._read.get(writer, 0) + 1
                for pattern in _patterns(writer, first_unread, last):
                    yield from self._store.search(self.experiment, tag=(BATCH, pattern))
        next_batch = self._announced.get(self._me, 0) + 1
        unannounced = []
        if self._was_interrupted:  # this home may have written runs, and died before it announced them
            unannounced = list(self._store.search(self.experiment, tag=(BATCH, _tag(self._me, next_batch))))
        yield from unannounced
        self._read = dict(self._announced)
        if any(unannounced):
            self._announce(next_batch)
        self._save(writing=False)

    @contextmanager
    def batch(self) -> Iterator[str]:
        """The tag for one batch of writes, which is announced when they have all succeeded."""
        number = self._read.get(self._me, 0) + 1
        self._save(writing=True)
        yield _tag(self._me, number)
        self._announce(number)

    def noted(self) -> None:
        """Call this in the transaction that notes a batch's runs in the ledger."""
        self._save(writing=False)

    def _announce(self, number: int) -> None:
        self._store.tag_experiment(self.experiment, _WRITER + self._me, str(number))
        self._read[self._me] = number

    def _save(self, writing: bool) -> None:
        self._ledger.set_meta(self._key, _Place(self._target, self._read, writing))


def _tag(writer: str, number: int) -> str:
    return f"{writer}-{number:0{_DIGITS}d}"


def _patterns(writer: str, first: int, last: int) -> Iterator[str]:
    """Tags and tag prefixes that cover exactly the batches from `first` to `last`. Filters have no ranges."""
    while first <= last:
        free_digits = 0
        while _starts_whole_block(first, last, size=10 ** (free_digits + 1)):
            free_digits += 1
        if free_digits:
            yield _tag(writer, first)[:-free_digits] + "%"
        else:
            yield _tag(writer, first)
        first += 10**free_digits


def _starts_whole_block(first: int, last: int, size: int) -> bool:
    """Whether `first` starts a round block, such as 300 to 399, that ends by `last`."""
    return first % size == 0 and first + size - 1 <= last
