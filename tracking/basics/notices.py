"""What is wrong with an input without being an error."""

import logging
from os import PathLike

from pydantic import Field

from effortgate.tracking.basics.errors import locate
from effortgate.tracking.basics.result import Result

logger = logging.getLogger("effortgate")
"""Warnings go here. The command shows them on standard error."""


class Notice(Result):
    """A fault in an input that is reported, and not raised. As text it reads `path:line: reason`."""

    path: str = ""
    """The file. A reader leaves it empty, and its caller fills it in."""
    line: int | None = None
    reason: str
    refused: bool = Field(default=True, exclude=True)
    """False for a warning: the session is recorded all the same. It is left out of JSON."""

    def __init__(self, reason: str, line: int | None = None, refused: bool = True, path: str = "") -> None:
        fields = {"path": _printable(path), "line": line, "reason": _printable(reason), "refused": refused}
        super().__init__(**fields)

    def __str__(self) -> str:
        return locate(self.reason, self.path or None, self.line)

    def in_file(self, path: str | PathLike[str]) -> "Notice":
        """The same notice, about this file."""
        return Notice(self.reason, self.line, self.refused, str(path))

    def as_warning(self) -> "Notice":
        return Notice(self.reason, self.line, False, self.path)


def _printable(text: str) -> str:
    """With any bytes that are not text escaped, as a file's name may hold some."""
    return text.encode(errors="backslashreplace").decode()
