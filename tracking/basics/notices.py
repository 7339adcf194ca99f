"""What is wrong with an input without being an error."""

import logging

from msgspec import Struct

logger = logging.getLogger("effortgate")
"""Warnings go here. The command shows them on standard error."""


class Notice(Struct, tag=True):
    reason: str
    line: int | None = None
    refused: bool = True
    """False for a warning: the session is recorded all the same."""
