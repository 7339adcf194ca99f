"""From a table's rows straight to sessions, without a ledger."""

from datetime import datetime
from typing import Any

import msgspec

from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.formats.findings import Options, Statement
from effortgate.tracking.importing.exported_rows import edited_fields
from effortgate.tracking.sessions.brief import Rewards, SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import Record, first_wins, merge, stamp_now
from effortgate.tracking.sessions.settings import Settings

_SHARED = ("model", "effort", "selected_effort", "category", "status")
"""What many rows have in common, and takes rules to derive."""
_COPIED = {"cost_usd", "duration_s", *TOKEN_FIELDS}
"""What a session has just as its row states it."""


class RowSessions:
    """Gives the session that importing a row would. Rows of one kind are derived once, and their figures copied in."""

    def __init__(self, options: Options, settings: Settings) -> None:
        self._options, self._settings = options, settings
        self._patterns: dict[tuple[Any, ...], SessionBrief] = {}

    def session_of(self, statement: Statement) -> SessionBrief:
        fields = statement.fields
        needs_pricing = "input_tokens" in fields and "cost_usd" not in fields
        if statement.record or needs_pricing:
            return self._derive(statement)
        own: dict[str, Any] = {"session_id": statement.session_id, "tags": {}}
        for name, value in fields.items():
            if name in _SHARED or name == "reward":
                continue
            if name in _COPIED:
                own[name] = value
            elif name.startswith("tag."):
                own["tags"][name.removeprefix("tag.")] = value
            elif name == "ended_at":
                own[name] = datetime.fromisoformat(value)
            else:
                return self._derive(statement)
        pattern = self._pattern_of(statement)
        if "reward" in fields:
            own["rewards"] = Rewards(explicit=fields["reward"])
            own["reward"] = None if pattern.reward is None else fields["reward"]
        return msgspec.structs.replace(pattern, **own)

    def _pattern_of(self, statement: Statement) -> SessionBrief:
        fields = statement.fields
        kind = (statement.harness, "reward" in fields, "cost_usd" in fields, *map(fields.get, _SHARED))
        if kind not in self._patterns:
            shared = {name: fields[name] for name in (*_SHARED, "reward", "cost_usd") if name in fields}
            self._patterns[kind] = self._derive(Statement(statement.harness, "", shared))
        return self._patterns[kind]

    def _derive(self, statement: Statement) -> SessionBrief:
        record = Record(statement.harness or self._options.harness or UNKNOWN, statement.session_id)
        if self._options.category:
            record.claim("fill", {"category": self._options.category}, first_wins())
        if exported := statement.record:
            edits = edited_fields(statement.fields, exported, statement.priced, self._settings)
            record = merge(exported, record.claim("table", edits, stamp_now()))
        else:
            record.claim("table", statement.fields, stamp_now())
        return decode_brief(msgspec.json.encode(derive(record, self._settings)))
