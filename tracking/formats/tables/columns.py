"""Which column of a table holds which field of a session."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.sessions.session import Session

IGNORE = "ignore"
TAG = "tag"
RECORD = "effortgate_record"
TAG_PREFIX = "tag:"
TASK = "task"
TIME_OF_DAY = "time_of_day"
"""The field of a `time` column that stands beside a `date` column."""
HEADER_WITHIN = 30
"""How many lines of titles may stand above a header."""

NAMES = {
    "session_id": "session run_id id",
    "harness": "agent scaffold",
    "model": "model_name model_id llm",
    "effort": "reasoning_effort effort_level thinking_effort",
    "effort_source": "",
    "selected_effort": "requested_effort",
    "category": "task_type task_category work_type",
    TASK: "task_id task_name instance_id question_id",
    "status": "",
    "reward": "score grade resolved passed success solved correct pass",
    "reward_source": "",
    "blocked_rate": "",
    "cost_usd": "cost total_cost_usd total_cost usd",
    "input_tokens": "prompt_tokens tokens_in",
    "output_tokens": "completion_tokens tokens_out",
    "cache_read_tokens": "cache_read_input_tokens cached_tokens cached_input_tokens cache_read",
    "cache_write_tokens": "cache_creation_input_tokens cache_creation_tokens cache_write cache_creation",
    "started_at": "start_time started start",
    "ended_at": "end_time finished_at completed_at ended end timestamp datetime created_at date time",
    "duration_s": "duration_seconds duration_sec elapsed_s elapsed_seconds seconds duration",
    "lessons": "",
    "journal_path": "",
    "tags": "",
    RECORD: "",
}
"""Each field with its other names, the most fitting first."""

FIELDS = [field for field in NAMES if field not in ("tags", RECORD)]
"""The fields that a user may name."""

_DERIVED = [name for name in Session.model_fields if name not in NAMES]
"""The columns of an export that are worked out from the others."""
_RESULTS = {"model", "effort", "reward", "cost_usd", "category", "journal_path", "status", "lessons", "blocked_rate"}
_OTHER_CURRENCY = re.compile("[€£¥¢₹₩]")
_LOGGED_IN_MLFLOW = re.compile(r"^(?:metrics|params)\.")
_UNIT = re.compile(r"\((?:utc|usd|\$|s|0.1)\)")


class _Match(NamedTuple):
    field: str
    rank: int
    """0 for the field's own name, and more for each less fitting one."""


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


_MATCHES = {
    fold(name): _Match(field, rank)
    for field, others in NAMES.items()
    for rank, name in enumerate([field, *others.split()])
}


@lru_cache(maxsize=4096)
def _match(header: str) -> _Match | None:
    if header.startswith(TAG_PREFIX) or _OTHER_CURRENCY.search(header):  # a cost in euros stays a tag
        return None
    return _MATCHES.get(fold(header)) or _MATCHES.get(fold(_UNIT.sub("", header.lower())))


def usual_field(header: str) -> str | None:
    """The field that a column's name suggests."""
    match = _match(header)
    return match.field if match else None


def field_alone(header: str, chosen: Mapping[str, str]) -> str | None:
    """The field that a column would give if the table had no other. `chosen` is what `--column` said."""
    for left, right in chosen.items():
        for field, column in ((left, right), (right, left)):
            if fold(column) == fold(header) and field in (*NAMES, IGNORE, TAG):
                return field
    return usual_field(header)


def header_score(headers: Iterable[str], chosen: Mapping[str, str]) -> int:
    """How many fields these names would give. 0 unless one of them is a result worth importing."""
    named = {fold(name) for pair in chosen.items() for name in pair}
    headers = list(headers)
    names = [_LOGGED_IN_MLFLOW.sub("", header) for header in headers] if "run_id" in headers else headers
    fields = {field for name in names if (field := usual_field(name))}
    picked = sum(fold(header) in named for header in headers)
    if not picked and not fields & _RESULTS:
        return 0
    return len(fields) + picked


def chosen_fields(headers: list[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """The field, `tag` or `ignore` that `--column` gives each header that it names."""
    by_fold = {fold(header): header for header in headers}
    fields = {}
    for field, column in chosen.items():
        is_reversed = field not in NAMES or column in (IGNORE, TAG) or (column in NAMES and fold(column) not in by_fold)
        if is_reversed:
            field, column = column, field
        if field not in (*NAMES, IGNORE, TAG):
            raise InputError(f"--column: {quoted(column)} is not a field; the fields are {', '.join(FIELDS)}")
        if fold(column) in by_fold:
            fields[column if column in headers else by_fold[fold(column)]] = field
        elif field in NAMES:
            raise InputError(f"--column: there is no column {quoted(column)}; the columns are {', '.join(headers)}")
    return fields


def map_columns(headers: list[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each header's field, given those that `chosen_fields` found. A header that is not in the result is a tag."""
    fields = dict(chosen)
    for field in NAMES:
        if field == TASK or field in chosen.values():
            continue
        rivals = headers_for(field, [header for header in headers if header not in chosen])
        if rivals:
            fields[_only_fitting(field, rivals)] = field
        if [fold(header) for header in rivals] == ["date", "time"]:
            fields[rivals[1]] = TIME_OF_DAY
    if is_export(headers):
        fields |= {name: IGNORE for name in _DERIVED if name in headers and name not in fields}
    return {header: field for header, field in fields.items() if field != TAG}


def is_export(headers: Iterable[str]) -> bool:
    """Whether a table was written by `export` or `sessions --json`."""
    return {"effortsource", "rewardsource"} <= set(map(fold, headers))


def headers_for(field: str, headers: Iterable[str]) -> list[str]:
    """The headers whose names suggest a field, the most fitting first."""
    return sorted((header for header in headers if usual_field(header) == field), key=lambda h: (_rank(h), h))


def _rank(header: str) -> int:
    match = _match(header)
    return match.rank if match else 0


def _only_fitting(field: str, rivals: list[str]) -> str:
    """The best of the columns that could give a field. A reward is never picked from among several other names."""
    best, *others = rivals
    if others and (_rank(others[0]) == _rank(best) or (field == "reward" and _rank(best) > 0)):
        raise InputError(
            f"both {quoted(best)} and {quoted(others[0])} could be the {field}; choose with --column {field}=NAME"
        )
    return best


def cached_inside_input(headers: Iterable[str]) -> bool:
    """OpenAI's names for the counts mean that cache reads are part of the input."""
    return any(fold(header) in ("cachedtokens", "cachedinputtokens") for header in headers)
