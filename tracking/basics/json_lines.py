"""Streaming JSON Lines: compressed or not, with broken lines anywhere."""

import codecs
import json
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import decode

T = TypeVar("T")

MAX_LINE_BYTES = 64 * 2**20
TOO_LONG = f"the line is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB"
TOO_DEEP = "the JSON is nested too deeply (the limit is about 1,000 levels)"
CHUNK_BYTES = 2**18
"""Small enough to stay in the processor's cache between being read and being decoded."""
MAX_WARNINGS = 20
ROWS_LOOKED_AT = 50
"""How many rows from the start of a file tell what it is."""
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_JSON = "the line is cut off or is not JSON"


def raw_chunks(path: Path, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """A file's bytes in pieces, unpacked if it is compressed.

    xopen would pick the library for us, but it trusts a file's name and takes over four times as long to open one.
    """
    with path.open("rb", buffering=0) as file:
        chunk = file.read(size)
        if chunk.startswith((_GZIP_MAGIC, _ZSTD_MAGIC)):
            yield from _unpacked(path, size, is_gzip=chunk.startswith(_GZIP_MAGIC))
            return
        while chunk:
            yield chunk
            chunk = file.read(size)


def is_larger_than(limit: int, path: Path) -> bool:
    """Whether a file holds more bytes than this, once unpacked. None of them is kept in memory."""
    with path.open("rb") as file:
        is_packed = file.read(4).startswith((_GZIP_MAGIC, _ZSTD_MAGIC))
    sizes = accumulate(map(len, raw_chunks(path))) if is_packed else [path.stat().st_size]
    return any(size > limit for size in sizes)


def _unpacked(path: Path, size: int, is_gzip: bool) -> Iterator[bytes]:
    import gzip

    import zstandard

    try:
        with (
            gzip.open(path)
            if is_gzip
            else zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=True)
        ) as stream:
            while chunk := stream.read(size):
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"is a damaged {'gzip' if is_gzip else 'Zstandard'} file: {error}", path) from None


def chunks(path: Path, size: int = CHUNK_BYTES) -> Generator[bytes, None, None]:
    """A file's content in pieces of UTF-8, which is what programs write."""
    pieces = raw_chunks(path, size)
    first = next(pieces, b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # a person saved it, as PowerShell's `>` does
        yield from (text.encode() for text in codecs.iterdecode(chain([first], pieces), "utf-16", "replace"))
    elif first:
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from pieces


def _blocks(path: Path, size: int) -> Iterator[bytes | memoryview | None]:
    """Runs of whole lines. None stands for one line that is too long.

    Nothing is copied but a line that spans two chunks, and no line is counted: each took as long as reading the file.
    """
    open_line: list[bytes] = []  # the pieces of a line whose end has not come yet
    open_length = 0
    for chunk in chunks(path, size):
        start, end = chunk.find(b"\n") + 1, chunk.rfind(b"\n") + 1
        if not end:
            open_length += len(chunk)
            if open_length <= MAX_LINE_BYTES:
                open_line.append(chunk)
            continue
        if not open_length:
            start = 0
        else:
            yield b"".join([*open_line, chunk[:start]]) if open_length + start - 1 <= MAX_LINE_BYTES else None
        yield memoryview(chunk)[start:end]
        open_line, open_length = [chunk[end:]], len(chunk) - end
    if open_length:
        yield b"".join(open_line) if open_length <= MAX_LINE_BYTES else None


def _numbered_blocks(path: Path, size: int) -> Iterator[tuple[int, bytes | None]]:
    """The same, each with the number of its first line."""
    number = 1
    for block in _blocks(path, size):
        content = None if block is None else bytes(block)
        yield number, content
        number += 1 if content is None else content.count(b"\n")


def lines(path: Path, size: int = CHUNK_BYTES) -> Iterator[tuple[int, bytes | None]]:
    """Each line that is not blank, with its number."""
    for first, block in _numbered_blocks(path, size):
        if block is None:
            yield first, None
        else:
            yield from ((number, line) for number, line in enumerate(block.split(b"\n"), first) if line.strip())


def loads(data: bytes) -> Any:
    """Parse JSON, forgiving NaN, stray bytes and the lone surrogates that cut-off emoji leave. Raises ValueError."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            return json.loads(decode(data), strict=False)
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def load_document(path: Path, limit: int = 256 * 2**20) -> Any:
    """A file that is one JSON value."""
    if is_larger_than(limit, path):
        raise InputError(f"is a JSON document larger than the limit of {limit // 2**20} MiB", path)
    data = b"".join(chunks(path))
    try:
        return loads(data)
    except InputError as error:
        raise InputError(error.reason, path) from None
    except ValueError as error:
        raise InputError(
            f"is not valid JSON: {getattr(error, 'msg', error)}", path, getattr(error, "lineno", None)
        ) from None


def objects(path: Path, size: int = CHUNK_BYTES) -> Generator[tuple[int, dict[str, Any] | Notice], None, None]:
    """Each line as a JSON object, or as the reason why it is not one."""
    for number, line in lines(path, size):
        yield number, _object_in(line, number)


def _object_in(line: bytes | None, number: int) -> dict[str, Any] | Notice:
    if line is None:
        return Notice(TOO_LONG, number)
    try:
        value = loads(line)
    except InputError as error:
        return Notice(error.reason, number)
    except ValueError:
        if b"}\r{" in line:
            return Notice("the lines end in a carriage return alone; save the file with LF or CRLF", number)
        return Notice(_NOT_JSON, number)
    return value if isinstance(value, dict) else Notice("the line is not a JSON object", number)


def first_object(
    path: Path, wanted: Callable[[dict[str, Any]], object], within: int = ROWS_LOOKED_AT
) -> dict[str, Any] | None:
    """The first object near the start of a file that passes a test."""
    with closing(first_objects(path, within)) as rows:
        return next(filter(wanted, rows), None)


def first_objects(path: Path, within: int = ROWS_LOOKED_AT) -> Generator[dict[str, Any], None, None]:
    """The objects among a file's first lines, as far as it can be read."""
    with suppress(OSError, InputError), closing(objects(path, 2**14)) as found:
        yield from (row for _, row in islice(found, within) if isinstance(row, dict))


def typed_rows(
    path: Path, decoder: msgspec.json.Decoder[T], matters: Callable[[dict[str, Any]], bool], problems: list[Notice]
) -> Iterator[T]:
    """A transcript's rows. One of another shape is passed over, with a warning if it `matters`."""
    return chain.from_iterable(typed_blocks(path, decoder, matters, problems))


def typed_blocks(
    path: Path, decoder: msgspec.json.Decoder[T], matters: Callable[[dict[str, Any]], bool], problems: list[Notice]
) -> Iterator[list[T]]:
    """The same rows as `typed_rows`, many at a time."""
    numbered = enumerate(_numbered_blocks(path, CHUNK_BYTES))  # a second reading, which only a fault starts
    for index, block in enumerate(_blocks(path, CHUNK_BYTES)):
        rows, faults = ([], [(0, Notice(TOO_LONG))]) if block is None else _rows_in(block, decoder, matters)
        if faults:
            first = next((number for other, (number, _) in numbered if other == index), 1)
        for offset, fault in faults:
            if fault.refused or len(problems) < MAX_WARNINGS:
                problems.append(Notice(fault.reason, first + offset, fault.refused))
        yield rows


def _rows_in(
    block: bytes | memoryview, decoder: msgspec.json.Decoder[T], matters: Callable[[dict[str, Any]], bool]
) -> tuple[list[T], list[tuple[int, Notice]]]:
    """A block's rows, and its faults, each with how many of its lines come before it."""
    with suppress(ValueError, RecursionError):
        return decoder.decode_lines(block), []
    rows, faults = [], []
    for offset, line in enumerate(bytes(block).split(b"\n")):
        row = _salvage(line, decoder, matters) if line.strip() else None
        if isinstance(row, Notice):
            faults.append((offset, row))
        elif row is not None:
            rows.append(row)
    return rows, faults


def _salvage(
    line: bytes, decoder: msgspec.json.Decoder[T], matters: Callable[[dict[str, Any]], bool]
) -> T | Notice | None:
    """One line of a block that did not decode: its row, what is wrong with it, or None if it does not matter."""
    try:
        return decoder.decode(line)
    except (ValueError, RecursionError):
        pass
    try:
        value = loads(line.lstrip(b"\0"))
        try:
            return decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        except msgspec.DecodeError as error:
            if isinstance(value, dict) and matters(value):
                return Notice(f"the row was left out: {error}")
            return None
    except (InputError, RecursionError):
        return Notice(TOO_DEEP)
    except ValueError:
        return Notice(f"{_NOT_JSON}; the other rows count", refused=False)
