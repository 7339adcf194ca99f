"""What is wrong with an input without being an error."""

import logging
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

from effortgate.tracking.basics.errors import locate

logger = logging.getLogger("effortgate")
"""Warnings go here. The command shows them on standard error."""


@dataclass(frozen=True)
class Notice:
    """A fault in an input that is reported, and not raised. As text it reads `path:line: reason`."""

    reason: str
    line: int | None = None
    refused: bool = field(default=True, metadata={"exclude": True})
    """False for a warning: the session is recorded all the same. It is left out of JSON."""
    path: str = ""
    """The file. A reader leaves it empty, and its caller fills it in."""

    def __str__(self) -> str:
        return locate(self.reason, self.path or None, self.line)

    def in_file(self, path: str | PathLike[str]) -> "Notice":
        """The same notice about this file, with any bytes that are not text escaped so that it can be printed."""
        return replace(self, reason=_printable(self.reason), path=_printable(str(path)))

    def model_dump(self) -> dict[str, Any]:
        """Its fields as a dictionary, as every other part of a result gives them."""
        return {"path": self.path, "line": self.line, "reason": self.reason}


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
