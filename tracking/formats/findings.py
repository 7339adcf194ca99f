"""What a reader can find in a file, and what a reader is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, to_builtins

from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.rewards import REWARD_FIELDS
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import Record, SessionKey
from effortgate.tracking.sessions.settings import Settings

_ROUNDING = 1e-6
"""A spreadsheet rounds what it saves."""


class Statement(Struct, tag=True):
    """What a row of a table, or a trial's result, says about a session."""

    harness: str | None
    session_id: str
    fields: dict[str, Any]
    """Checked by `values.checked`."""
    line: int | None = None
    recorded_at: str | None = None
    """Stands in for the end time where nothing better is known."""
    transcript: str | None = None
    """A transcript whose session this is."""
    formerly: str | None = None
    """The id that the session had before it was tied to its transcript."""
    record: Record | None = None
    """The whole record, from an export."""
    priced: bool = False
    """Whether the export's cost was priced from tokens."""
    replaces: SessionKey | None = None
    """The session that the same row gave when its table was last read."""
    regrade: dict[str, Any] | None = None
    """For a trial that only grades an earlier one again: what overrules that. `fields` then only fill gaps."""
    regraded_at: int | None = None
    """In microseconds."""

    @property
    def bears_on_a_journal(self) -> bool:
        return "journal_path" in self.fields or "blocked_rate" in self.fields

    def edited_fields(self, settings: Settings) -> dict[str, Any]:
        """Of an export's row, only the cells that differ from its record: edited, or derived by other settings."""
        fields, record = self.fields, self.record
        if record is None:
            return fields
        session = to_builtins(derive(record, settings))
        session |= {
            REWARD_FIELDS[source]: value for source, value in session["rewards"].items() if source != "explicit"
        }
        session |= {f"tag.{name}": value for name, value in session["tags"].items()}
        if self.priced and session["cost_usd"] is not None:  # today's prices beat those at the time of the export
            session["cost_usd"] = fields.get("cost_usd")
        edits = {name: value for name, value in fields.items() if not _same(value, session.get(name))}
        for name, measured in (
            ("reward_check", "regrade" in record.origins),
            ("reward_journal", record.grading),
            ("reward_checkpoints", record.guard.get("checkpoints")),
        ):
            if name in edits and measured:  # only an explicit reward can overrule what was measured
                edits.setdefault("reward", edits.pop(name))
        return edits


def _same(value: object, held: object) -> bool:
    if isinstance(value, float) and isinstance(held, float):
        return abs(value - held) <= _ROUNDING
    return value == held


class Source(Struct, tag=True):
    """Another file that the findings depend on."""

    path: str


Finding = ThreadLog | Statement | Notice | Source


class Options(NamedTuple):
    """What the user said about the files to read. `reading_options` checks it and makes one."""

    columns: Mapping[str, str] = {}
    """Fields to the names of their columns; or columns to `tag` or `ignore`."""
    date_order: str | None = None
    set_fields: Mapping[str, str] = {}
    """Values for the rows that lack their own, by the name of the field or as `tag:NAME`."""
    reward_scale: tuple[float, float] | None = None
    """The scores that become the rewards 0 and 1."""
    split_effort: bool = False
    join: bool = False
    """Whether rows without ids that equal another table's are the same sessions."""
    replace: bool = False
    """Whether what a table no longer says is taken out of the home, and forgotten sessions come back."""
    category: str | None = None
    harness: str | None = None


class Reader(NamedTuple):
    """How to read the files of one format."""

    recognises: Callable[[dict[str, Any]], bool]
    """Whether one JSON object from the start of a file shows the file to be of this format."""
    read: Callable[[Path, Options], Iterator[Finding]]
    is_transcript: bool = True
    companions: Callable[[Path], Iterable[Path]] = lambda transcript: ()
    """The files of a transcript's subagents."""
