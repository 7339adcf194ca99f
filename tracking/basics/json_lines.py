"""Streaming JSON Lines: compressed or not, in any Unicode encoding, with broken lines anywhere."""

import codecs
import json
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import wide_encoding

T = TypeVar("T")

MAX_LINE_BYTES = 64 * 2**20
TOO_LONG = f"the line is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB"
TOO_DEEP = "the JSON is nested too deeply (the limit is about 1,000 levels)"
CHUNK_BYTES = 2**21
MAX_WARNINGS = 20
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def _raw_chunks(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        chunk = file.read(size)
        if not chunk.startswith(_ZSTD_MAGIC):
            while chunk:
                yield chunk
                chunk = file.read(size)
            return
        import zstandard

        file.seek(0)
        stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        try:
            while chunk := stream.read(size):
                yield chunk
        except zstandard.ZstdError as error:
            raise InputError(f"is a damaged Zstandard file: {error}", path) from None


def chunks(path: Path, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """A file's content as UTF-8."""
    decoder = None
    for index, chunk in enumerate(_raw_chunks(path, size)):
        if index == 0:
            if encoding := wide_encoding(chunk):
                decoder = codecs.getincrementaldecoder(encoding)("replace")
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
        yield decoder.decode(chunk).encode() if decoder else chunk


def _blocks(path: Path, size: int) -> Iterator[tuple[int, bytes | None]]:
    """Runs of whole lines with the number of their first. None stands for one line that is too long."""
    line, held, length, previous = 1, list[bytes](), 0, b""
    for chunk in chunks(path, size):
        line, previous = line + previous.count(b"\n"), b""  # counted late: most files are one chunk
        end = chunk.rfind(b"\n") + 1
        if not end and chunk.count(b"}\r{"):  # old Mac line ends
            chunk = chunk.replace(b"\r", b"\n")
            end = chunk.rfind(b"\n") + 1
        if not end:
            length += len(chunk)
            held = [*held, chunk] if length <= MAX_LINE_BYTES else []
            continue
        start = 0
        if length + chunk.find(b"\n") > MAX_LINE_BYTES:
            yield line, None
            line, held, start = line + 1, [], chunk.find(b"\n") + 1
        previous = b"".join([*held, chunk[start:end]])
        held, length = [chunk[end:]] if end < len(chunk) else [], len(chunk) - end
        yield line, previous
    if length:
        yield line + previous.count(b"\n"), b"".join(held) if length <= MAX_LINE_BYTES else None


def lines(path: Path, size: int = CHUNK_BYTES) -> Iterator[tuple[int, bytes | None]]:
    """Each line that is not blank, with its number."""
    for first, block in _blocks(path, size):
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
            try:
                content = data.decode()
            except UnicodeDecodeError:
                content = data.decode("cp1252", "replace")
            return json.loads(content.lstrip("\ufeff"), strict=False)
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def load_document(path: Path, limit: int = 256 * 2**20) -> Any:
    """A file that is one JSON value."""
    data = bytearray()
    for chunk in chunks(path):
        data += chunk
        if len(data) > limit:
            raise InputError(f"is a JSON document larger than the limit of {limit // 2**20} MiB", path)
    try:
        return loads(bytes(data))
    except InputError as error:
        raise InputError(error.reason, path) from None
    except ValueError as error:
        raise InputError(
            f"is not valid JSON: {getattr(error, 'msg', error)}", path, getattr(error, "lineno", None)
        ) from None


def objects(path: Path, size: int = CHUNK_BYTES) -> Iterator[tuple[int, dict[str, Any] | Notice]]:
    """Each line as a JSON object, or as the reason why it is not one."""
    for number, line in lines(path, size):
        try:
            value = Notice(TOO_LONG, number) if line is None else loads(line)
        except InputError as error:
            value = Notice(error.reason, number)
        except ValueError:
            value = Notice("the line is cut off or is not JSON", number)
        yield number, value if isinstance(value, dict | Notice) else Notice("the line is not a JSON object", number)


def first_object(path: Path, wanted: Callable[[dict[str, Any]], object], within: int = 50) -> dict[str, Any] | None:
    """The first object near the start of a file that passes a test."""
    try:
        with closing(objects(path, 2**14)) as found:  # type: ignore[type-var]
            return next((row for _, row in islice(found, within) if isinstance(row, dict) and wanted(row)), None)
    except (OSError, InputError):
        return None


def typed_rows(
    path: Path, decoder: msgspec.json.Decoder[T], matters: Callable[[dict[str, Any]], bool], problems: list[Notice]
) -> Iterator[T]:
    """A transcript's rows. One of another shape is passed over, with a warning if it `matters`."""
    for first, block in _blocks(path, CHUNK_BYTES):
        if block is None:
            problems.append(Notice(TOO_LONG, first))
            continue
        try:
            rows = decoder.decode_lines(block)
        except (ValueError, RecursionError):
            rows = []
            for number, line in enumerate(block.split(b"\n"), first):
                row = _salvage(line, number, decoder, matters) if line.strip() else None
                if isinstance(row, Notice):
                    if row.refused or len(problems) < MAX_WARNINGS:
                        problems.append(row)
                elif row is not None:
                    rows.append(row)
        yield from rows


def _salvage(
    line: bytes, number: int, decoder: msgspec.json.Decoder[T], matters: Callable[[dict[str, Any]], bool]
) -> T | Notice | None:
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
                return Notice(f"the row was left out: {error}", number)
            return None
    except (InputError, RecursionError):
        return Notice(TOO_DEEP, number)
    except ValueError:
        return Notice("the line is cut off or is not JSON; the other rows count", number, refused=False)
