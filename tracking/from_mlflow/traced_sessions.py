"""The sessions that traces belong to: what an agent's spans show of each, and the reward that its feedback gives."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from msgspec import Struct

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.rewards import FEEDBACK_SOURCES, REWARD_FIELDS
from effortgate.tracking.basics.times import LATEST
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables.columns import IGNORE, TAG, TASK, field_alone
from effortgate.tracking.formats.tables.fields import supplied_value
from effortgate.tracking.formats.tables.privacy import why_private
from effortgate.tracking.from_mlflow.contents import Trace
from effortgate.tracking.from_mlflow.feedback import Scorer
from effortgate.tracking.harnesses.registry import known_harnesses
from effortgate.tracking.harnesses.spans import Span
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.ledger.calls import combine

_NOT_THE_TEAMS = ("mlflow.", "service.", "telemetry.", "host.", "os.", "process.", "wsl.")
"""Tags that say what sent a trace. A process's command line may hold the prompt."""
_USER_ID_LENGTH = 12


class Owner(NamedTuple):
    """A trace's session. MLflow's own tracing does not say of which harness."""

    harness: str | None
    session_id: str


class Traced(Struct):
    """A session, as far as the traces that were read show it."""

    turns: list[Trace] = []
    logs: list[ThreadLog] = []
    """One for each trace whose spans are new."""
    user: str | None = None

    @property
    def log(self) -> ThreadLog | None:
        """They are joined in order, so that the gaps between them are the session's pauses."""
        return reduce(combine, sorted(self.logs, key=lambda log: log.started or LATEST)) if self.logs else None

    def take(self, log: ThreadLog, trace: Trace, spans: Sequence[Span]) -> None:
        log.client_version = trace.tags.get("service.version")
        self.logs.append(log)
        email, user_id = (next(filter(None, (s.text(name) for s in spans)), "") for name in ("user.email", "user.id"))
        self.user = email or user_id[:_USER_ID_LENGTH] or self.user

    def labels(self, options: Options) -> dict[str, Any]:
        """Its user, and the team's own tags, as a record stores them, but for the private and the faulty ones."""
        given = dict(options.set_fields) | ({"tag:user": self.user} if self.user else {})
        for trace in self.turns:
            for name, value in trace.tags.items():
                field = field_alone(name, options.columns)
                if field in ("category", TASK):
                    given[field] = value
                elif field == TAG or (field != IGNORE and _is_a_label(name, value)):
                    given[f"tag:{name}"] = value
        fields: dict[str, Any] = {}
        for name, text in given.items():
            with suppress(InputError):
                fields.update([supplied_value(name, text)])
        return {name: value for name, value in fields.items() if value is not None and name != "harness"}

    def rating(self, scorer: Scorer | None) -> dict[str, Any] | None:
        """The claims that its feedback makes, or None without any. `trace` is one that has the feedback."""
        standing = scorer.standing(self.turns) if scorer else {}
        if scorer is None or not standing:
            return None
        rewards = scorer.rewards(standing)
        claims: dict[str, Any] = {REWARD_FIELDS[source]: rewards.get(source) for source in FEEDBACK_SOURCES}
        return claims | {"trace": max(trace.id for trace, _ in standing.values())}


def _is_a_label(name: str, value: str) -> bool:
    return not name.startswith(_NOT_THE_TEAMS) and why_private(name, [value]) is None


def thread_in(spans: Sequence[Span]) -> ThreadLog | None:
    """What a trace shows of an agent's work, if a known harness sent it. Raises InputError for a faulty name."""
    log = next(filter(None, (harness.read_trace(spans) for harness in known_harnesses())), None)
    if log is not None:
        log.session_id = values.text(log.session_id, "session id")
        for field, name in {pair for call in log.calls for pair in (("model", call.model), ("effort", call.effort))}:
            if name:
                values.CHECKS[field](name, field)
    return log


def by_session(traces: Iterable[Trace], owners: Mapping[str, Owner | None]) -> dict[Owner, list[Trace]]:
    """Each session's traces, in order. `owners` has, by a trace's id, what its spans said."""
    harness_of = {owner.session_id: owner.harness for owner in owners.values() if owner}
    sessions = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: (trace.start, trace.id)):
        if owner := owners.get(trace.id):
            sessions[owner].append(trace)
        elif trace.session:
            with suppress(InputError):
                sessions[Owner(harness_of.get(trace.session), values.text(trace.session, "session id"))].append(trace)
    return sessions
