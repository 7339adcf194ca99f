"""The table of where a reward can come from. Flags, columns, claims and precedence all follow from it."""

from msgspec import Struct


class Rewards(Struct, frozen=True, gc=False):
    """A session's reward from each source. The first that has a value is the session's reward."""

    explicit: float | None = None
    """Given by a person or a program: `log --reward`, `rate`, or a table's column."""
    check: float | None = None
    """From `--check` or `--score`, or a benchmark's verifier."""
    checkpoints: float | None = None
    """The last progress that the guard saw."""
    journal: float | None = None
    """The grade of the session's journal."""


REWARD_SOURCES = Rewards.__struct_fields__
REWARD_FIELDS = {source: "reward" if source == "explicit" else f"reward_{source}" for source in REWARD_SOURCES}
"""The field under which a user or a table states each source's value."""
