"""Reading and writing text files as people and their editors save them."""

import io
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from effortgate.tracking.basics.errors import InputError

if TYPE_CHECKING:
    from bs4 import UnicodeDammit

MAX_TEXT_BYTES = 4 * 2**20
NOT_TEXT = "is not a text file; if it should be one, save it as UTF-8"


def decode(data: bytes) -> str:
    """The text of something that a person saved."""
    if data.isascii():  # the same answer, without the import that would slow every command that reads the settings
        return data.decode()
    return _decoded(data).unicode_markup or ""


def encoding_of(data: bytes) -> str:
    """The encoding in which `decode` reads these bytes, for writing them back."""
    return _decoded(data).original_encoding or "utf-8"


def _decoded(data: bytes) -> "UnicodeDammit":
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])


def unreadable(error: OSError, path: Path) -> InputError:
    """The error to raise for a file that the system would not let us read."""
    return InputError(f"cannot be read: {error.strerror or error}", path)


def read_text(path: Path) -> str:
    """A small text file that a person saved, with `\\n` line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise unreadable(error, path) from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"is larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB", path)
    content = io.StringIO(decode(data), newline=None).read()
    if content.count("\0") > len(content) / 50:
        raise InputError(NOT_TEXT, path)
    return unicodedata.normalize("NFC", content.lstrip("\ufeff"))


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` whole or not at all, keeping its permissions and any link to it."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced, only written to
        with path.open("wb") as file:
            yield file
        return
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
    """Replace a file's content through `atomic_file`."""
    with atomic_file(path) as file:
        file.write(data)
