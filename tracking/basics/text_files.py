"""Reading and writing text files as people and their editors save them."""

import codecs
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from effortgate.tracking.basics.errors import InputError

MAX_TEXT_BYTES = 4 * 2**20


def wide_encoding(head: bytes) -> str | None:
    """The UTF-16 or UTF-32 codec for a file that starts with these bytes, if it is either."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0:64:2], head[1:64:2]
    if len(odd) >= 2 and odd.count(0) > len(odd) / 2 and 0 not in even:
        return "utf-16-le"
    if len(odd) >= 2 and even.count(0) > len(even) / 2 and 0 not in odd:
        return "utf-16-be"
    return None


def encoding_of(path: Path) -> str:
    """UTF-8 if the whole file is valid as that, else UTF-16 or Windows' Western code page."""
    with path.open("rb") as file:
        chunk = file.read(2**20)
        if wide := wide_encoding(chunk):
            return wide
        name = "utf-8-sig" if chunk.startswith(codecs.BOM_UTF8) else "utf-8"
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while chunk:
                decoder.decode(chunk)
                chunk = file.read(2**20)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return "cp1252" if name == "utf-8" else name
        return name


def unreadable(error: OSError, path: Path) -> InputError:
    return InputError(f"cannot be read: {error.strerror or error}", path)


def read_text(path: Path) -> str:
    """A small text file, with `\\n` line ends."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"is larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB", path)
        if path.is_file():
            content = path.read_text(encoding=encoding_of(path), errors="replace")
        else:  # a pipe can be read only once
            content = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise unreadable(error, path) from None
    if content.count("\0") > len(content) / 50:
        raise InputError("is not a text file", path)
    return unicodedata.normalize("NFC", content.lstrip("\ufeff"))


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` whole or not at all, keeping its permissions and any link to it."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("wb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with atomic_file(path) as file:
        file.write(data)
