"""Canonical names of harnesses, models, efforts and arms."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

MIXED = "mixed"
UNKNOWN = "unknown"
UNCATEGORIZED = "uncategorized"
EFFORT_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
"""The levels known today, in order. Any other is recorded as it is."""

_NOT_STATED = {"", UNKNOWN, "default", "null", "n/a", "na", "nan", "-", "<synthetic>"}
_PROVIDER_PREFIX = re.compile(
    r"^(?:arn:aws[^/]*/|(?:anthropic|openai|openai-codex|google|gemini|vertex_ai|vertex|bedrock|azure|azure_ai|converse|invoke)/)*"
    r"(?:(?:[a-z-]+\.)?(?:anthropic\.(?=claude)|openai\.(?=gpt)))?",
    re.I,
)
_PROVIDER_SUFFIX = re.compile(r"(?:-v1(?::\d+)?|@default|@latest)$")
"""Bedrock's and Vertex's, after a model without a date."""
_FAMILY = re.compile(r"(?:claude|gpt|gemini|opus|sonnet|haiku|o\d)\b", re.I)
_CLAUDE_SNAPSHOT = re.compile(r"(claude-.+?)(?:-v\d)?[-@](\d{8})(?:-v\d+(?::\d+)?)?")
# Every other Claude model has had one snapshot, so its date tells nothing apart.
_SEVERAL_SNAPSHOTS = ("claude-3-5-sonnet",)
_VERSIONED_BY_SUFFIX = ("claude-v", "claude-instant")


def plain_name(name: str) -> str:
    """Without the outer spaces and the full-width letters that some keyboards type."""
    return (name if name.isascii() else unicodedata.normalize("NFKC", name)).strip()


def slug(text: str) -> str:
    """With a dash for whatever would need quotes in a command."""
    return re.sub(r"[^\w.]+", "-", text).strip("-")


def canonical_model(name: str | None, aliases: Mapping[str, str]) -> str | None:
    """One spelling for each model version, or None where the name says nothing."""
    if name is None:
        return None
    model = _respell(name)
    alias = aliases.get(name) or aliases.get(model or "")
    return _respell(alias) if alias else model


@lru_cache(maxsize=4096)
def _respell(name: str) -> str | None:
    model = plain_name(name)
    if model.lower() in _NOT_STATED:
        return None
    model = _PROVIDER_PREFIX.sub("", re.sub(r"\[\d+[mk]\]$", "", model, flags=re.I)) or model
    if _FAMILY.match(model):
        model = model.lower()
        if not model.startswith(_VERSIONED_BY_SUFFIX):
            model = _PROVIDER_SUFFIX.sub("", model)
    if snapshot := _CLAUDE_SNAPSHOT.fullmatch(model):
        family, date = snapshot.groups()
        return f"{family}-{date}" if family.startswith(_SEVERAL_SNAPSHOTS) else family
    return model


def with_provider(model: str, google: str = "google") -> str:
    """As `provider/model`, for a harness that serves many. A canonical name leaves the model's maker out."""
    for family, provider in {r"claude-": "anthropic", r"gpt-|o\d": "openai", r"gemini-": google}.items():
        if "/" not in model and re.match(family, model):
            return f"{provider}/{model}"
    return model


def canonical_effort(value: object) -> str | None:
    """An effort in lower case, or None where it was not stated. `none` is a level."""
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    effort = plain_name(str(value)).lower()
    return None if effort in _NOT_STATED else effort


def is_known(name: str | None) -> bool:
    """Whether a session's model or effort is one definite thing."""
    return name is not None and name != MIXED


def effort_order(effort: str | None) -> tuple[int, str]:
    """Sort key: no effort first, then the known levels from low to high, then the rest."""
    if effort is None:
        return -1, ""
    return (EFFORT_LEVELS.index(effort) if effort in EFFORT_LEVELS else len(EFFORT_LEVELS)), effort


def effort_rank(effort: str) -> tuple[int, float]:
    """From low to high. A number is a budget of tokens, and a word that is no known level cannot be placed."""
    if effort.isdecimal():
        return 2, float(effort)
    if effort not in EFFORT_LEVELS:
        return 1, 0
    return 0 if effort == "none" else 3, effort_order(effort)[0]
