"""An effort that a leaderboard wrote into a model's name, as in `gpt-5.2-high`."""

import re

from effortgate.tracking.basics.names import EFFORT_LEVELS

_SETTING = r"(?:(?:reasoning|thinking)(?:[-_ ]effort)?|effort)[=:_ -] ?"
_EFFORT_AT_THE_END = re.compile(
    rf"(.+?)(?: ?[(\[]|[-_:@ ])(?:{_SETTING})?({'|'.join(EFFORT_LEVELS)})(?:[-_ ](?:reasoning|thinking|effort))?[)\]]?",
    re.I,
)
_OWN_NAME = re.compile(r"(?:codex-max|qwen[\w.-]*-max|stral-medium)$", re.I)
"""Models whose own name ends like an effort."""


def split_effort(name: str) -> tuple[str, str] | None:
    """The model and the effort, if a model's name ends in one."""
    found = _EFFORT_AT_THE_END.fullmatch(name)
    if not found or _OWN_NAME.search(name):
        return None
    return found[1].strip(), found[2].lower()
