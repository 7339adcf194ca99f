"""A line of a client's own settings, which makes it use an effort or a model when no flag asks for one."""

from typing import NamedTuple


class SettingLine(NamedTuple):
    where: str
    """Where the line goes, in words that can follow "put this"."""
    line: str
    for_every_model: bool = False
    """Whether an effort that it sets also holds for the client's other models."""
