"""Which column of a table holds which field of a session."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from effortgate.tracking.basics.errors import InputError, quoted

IGNORE = "ignore"
TAG = "tag"
RECORD = "effortgate_record"
TAG_PREFIX = "tag:"

NAMES = {
    "session_id": "session run_id id",
    "harness": "agent scaffold",
    "model": "model_name model_id llm",
    "effort": "reasoning_effort effort_level thinking_effort",
    "effort_source": "",
    "selected_effort": "requested_effort",
    "category": "task_type task_category work_type",
    "status": "",
    "reward": "score grade resolved passed success solved correct pass",
    "reward_source": "",
    "blocked_rate": "",
    "cost_usd": "cost total_cost_usd total_cost usd",
    "input_tokens": "prompt_tokens tokens_in",
    "output_tokens": "completion_tokens tokens_out",
    "cache_read_tokens": "cache_read_input_tokens cached_tokens cached_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens cache_creation_tokens",
    "started_at": "start_time started start",
    "ended_at": "end_time finished_at completed_at ended end timestamp datetime created_at date time",
    "duration_s": "duration_seconds duration_sec elapsed_s elapsed_seconds seconds duration",
    "lessons": "",
    "journal_path": "",
    "tags": "",
    RECORD: "",
}
"""Each field with its other names, the most fitting first."""

_DERIVED = (
    "arm model_as_found selected_model effort_mismatch effort_override rewards cost_source project branch assignment "
    "lessons_matched lessons_withheld lessons_on_trial journal guard_verdict running notes deleted"
)
_RESULTS = {"model", "effort", "reward", "cost_usd", "category", "journal_path", "status", "lessons", "blocked_rate"}


@lru_cache(maxsize=4096)
def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


_FIELDS = {
    _fold(name): (field, rank) for field, others in NAMES.items() for rank, name in enumerate([field, *others.split()])
}


def _field_of(header: str) -> tuple[str, int] | None:
    if header.startswith(TAG_PREFIX) or re.search("[€£¥¢₹₩]", header):  # a cost in another currency stays a tag
        return None
    return _FIELDS.get(_fold(header)) or _FIELDS.get(_fold(re.sub(r"\((?:utc|usd|\$|s|0.1)\)", "", header.lower())))


def header_score(headers: Iterable[str], chosen: Mapping[str, str]) -> int:
    """How many fields these names would give. 0 unless one of them is a result worth importing."""
    named = {_fold(name) for pair in chosen.items() for name in pair}
    headers = list(headers)
    fields = {found[0] for header in headers if (found := _field_of(header))}
    picked = sum(_fold(header) in named for header in headers)
    return len(fields) + picked if picked or fields & _RESULTS else 0


def map_columns(headers: list[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each header's field. A header that is missing from the result is a tag."""
    by_fold = {_fold(header): header for header in headers}
    fields: dict[str, str] = {}
    for field, column in chosen.items():
        if field not in NAMES or column in (IGNORE, TAG) or (_fold(column) not in by_fold and column in NAMES):
            field, column = column, field  # written the other way round
        if field not in (*NAMES, IGNORE, TAG):
            raise InputError(f"--column: {quoted(column)} is not a field; the fields are {', '.join(list(NAMES)[:-2])}")
        if _fold(column) in by_fold:
            fields[by_fold[_fold(column)]] = field
        elif field in NAMES:
            raise InputError(f"--column: there is no column {quoted(column)}; the columns are {', '.join(headers)}")

    candidates: dict[str, list[tuple[int, str]]] = {}
    for header in headers:
        if header not in fields and (found := _field_of(header)) and found[0] not in fields.values():
            candidates.setdefault(found[0], []).append((found[1], header))
    for field, ranked in candidates.items():
        ranked.sort()
        (rank, best), *others = ranked
        if others and (others[0][0] == rank or (field == "reward" and rank > 0)):
            raise InputError(
                f"both {quoted(best)} and {quoted(others[0][1])} could be the {field}; "
                f"choose with --column {field}=NAME"
            )
        fields[best] = field
        if field == "ended_at" and [_fold(name) for _, name in ranked] == ["date", "time"]:
            fields[others[0][1]] = "time_of_day"
    if "effortsource" in by_fold and "rewardsource" in by_fold:  # written by `export` or `sessions --json`
        fields |= {name: IGNORE for name in _DERIVED.split() if name in headers and name not in fields}
    return {header: field for header, field in fields.items() if field != TAG}


def cached_inside_input(fields: Mapping[str, str]) -> bool:
    """OpenAI's names for the counts mean that cache reads are part of the input."""
    return any(_fold(header) in ("cachedtokens", "cachedinputtokens") for header in fields)
