"""Reading checkpoints and judgements from a file or a stream."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from effortgate.gates.guard.checkpoint import Checkpoint
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import first_object, load_document, loads, objects
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable


def read_checkpoints(path: Path) -> list[Checkpoint]:
    """All of a file's checkpoints. Raises InputError if one is faulty or there is none."""
    checkpoints = [_checkpoint(item, path, line) for line, item in numbered_items(path)]
    if not checkpoints:
        raise InputError("holds no checkpoint", path)
    return checkpoints


def parse_checkpoint(line: bytes, source: str, number: int) -> Checkpoint:
    """The checkpoint on one line of a stream. `source` and `number` are for naming a fault."""
    try:
        item = loads(line)
    except ValueError:
        raise InputError("the line is cut off or is not JSON", source, number) from None
    return _checkpoint(item, source, number)


def _checkpoint(item: object, source: Path | str, line: int) -> Checkpoint:
    if not isinstance(item, dict):
        raise InputError("the checkpoint is not a JSON object", source, line)
    try:
        return Checkpoint.read(item)
    except InputError as error:
        raise InputError(error.reason, source, line) from None


def numbered_items(path: Path) -> Iterator[tuple[int, Any]]:
    """The items of a JSON Lines file or of a JSON list, each with its line or its position."""
    try:
        is_pipe = path.exists() and not path.is_file() and not path.is_dir()
        if is_pipe:
            yield from _items_of_pipe(path)
        elif _is_json_lines(path):
            yield from _items_of_lines(path)
        else:
            yield from enumerate(_items_of_document(path), 1)
    except OSError as error:
        raise unreadable(error, path) from None


def _is_json_lines(path: Path) -> bool:
    """Whether the first line is a whole JSON object."""
    return first_object(path, lambda _: True, within=1) is not None


def _items_of_pipe(path: Path) -> Iterator[tuple[int, Any]]:
    """A pipe can be read only once, so it is copied to a file."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy.write_bytes(path.read_bytes())
        yield from numbered_items(copy)


def _items_of_lines(path: Path) -> Iterator[tuple[int, Any]]:
    for line, item in objects(path):
        if isinstance(item, Notice):
            raise InputError(item.reason, path, line)
        yield line, item


def _items_of_document(path: Path) -> list[Any]:
    is_blank = next(objects(path), None) is None
    if is_blank:
        return []
    document = load_document(path)
    if isinstance(document, list):
        return document
    return [document] if document else []
