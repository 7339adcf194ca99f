"""The settings in `effortgate.toml`. The commented template is `app/template.toml`."""

import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import canonical_effort, canonical_model
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.basics.values import choice
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.arms import Arm

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Name = Annotated[str, Meta(pattern=r"\S")]
AtLeastOne = Annotated[int, Meta(ge=1)]

BUILT_IN_PENALTIES = {
    "interrupted": 0.12,
    "timeout": 0.12,
    "deferred": 0.08,
    "unfinished": 0.08,
    "oops": 0.06,
    "correction": 0.06,
}


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Price(_Section, frozen=True):
    """US dollars for a million tokens."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None


class CategoryRule(_Section, frozen=True):
    category: Name
    project: Name | None = None
    branch: Name | None = None

    def __post_init__(self) -> None:
        if self.project is None and self.branch is None:
            raise ValueError("a rule needs a project or a branch")


class Routing(_Section, frozen=True):
    arms: tuple[Name, ...] = ()
    categories: tuple[Name, ...] = ()
    policy: str = "pooled"
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.99
    half_life: Amount = 0
    cost_price: Amount = 0
    floor: Share = 0.25
    floor_streak: AtLeastOne = 3
    assignment_hours: Annotated[float, Meta(gt=0, le=8760)] = 12

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "policy", choice(self.policy, "policy", ("pooled", "beta")))
        for arm in self.arms:
            Arm.parse(arm)


class Rubric(_Section, frozen=True):
    base: Share = 0.3
    per_deliverable: Share = 0.1
    blocked_weight: Share = 0.08
    work_headings: tuple[Name, ...] = ("Work Completed", "Work Done", "Accomplished", "What Was Done")
    assessment_headings: tuple[Name, ...] = ("Assessment", "Self-Assessment")
    penalties: dict[Name, Share] = {}
    """Added to the built-in ones. A weight of 0 turns a word off."""

    def __post_init__(self) -> None:
        own = {word.strip().lower(): weight for word, weight in self.penalties.items()}
        msgspec.structs.force_setattr(self, "penalties", BUILT_IN_PENALTIES | own)


class Lessons(_Section, frozen=True):
    folder: Name = "lessons"
    limit: AtLeastOne = 5


class GuardPolicy(_Section, frozen=True):
    """When the guard flags a checkpoint. docs/guard.md explains each threshold."""

    min_correlation: Annotated[float, Meta(ge=-1, le=1)] = 0.5
    max_divergence: Amount = 0.3
    tolerance: Amount = 0
    strict: bool = False
    min_history: Annotated[int, Meta(ge=4)] = 10
    cheap_ratio: Share = 0.35
    hoard_length: Annotated[int, Meta(ge=2)] = 3
    hoard_gain: Amount = 0.01
    stall_ratio: Share = 0.25


class Followed(_Section, frozen=True):
    """The MLflow experiments whose traces `sync` keeps reading."""

    experiments: tuple[Name, ...] = ()
    feedback: Name | None = None
    """The name of the feedback that is the reward."""
    reward_scale: tuple[float, float] | None = None
    uri: str = ""
    """Where they are, if not in the store that `sync` writes to."""

    def __post_init__(self) -> None:
        if self.feedback and not self.experiments:
            raise ValueError("`feedback` needs the `experiments` that it is in")
        if self.reward_scale and not -1e9 < self.reward_scale[0] < self.reward_scale[1] < 1e9:
            raise ValueError("reward_scale is the lowest score and then the highest, such as [1, 5]")


class Settings(_Section, frozen=True):
    tracking_uri: str = ""
    aliases: dict[Name, Name] = {}
    default_effort: dict[Name, str] = {}
    prices: dict[Name, Price] = {}
    category_rules: tuple[CategoryRule, ...] = ()
    routing: Routing = Routing()
    grading: Rubric = Rubric()
    lessons: Lessons = Lessons()
    guard: GuardPolicy = GuardPolicy()
    experiment_prefix: Annotated[str, Meta(max_length=200, pattern=r"\A[^\x00-\x1f]*\Z")] = ""
    mlflow: Followed = Followed()

    def default_effort_of(self, harness: str, model: str) -> str | None:
        """The effort that a model runs at when none is asked for, if that is known."""
        for key in (f"{harness}:{model}", model, harness) if self.default_effort else ():
            if key in self.default_effort:
                return canonical_effort(self.default_effort[key])
        return harness_named(harness).default_effort(model)

    def canonical(self, arm: Arm) -> Arm:
        return arm._replace(model=canonical_model(arm.model, self.aliases) or arm.model)


def load_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings()
    import tomllib

    content = read_text(path).replace("\u00a0", " ")
    try:
        document = tomllib.loads(content)
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        raise InputError(f"not valid TOML: {error}", path, int(line[1]) if line else None) from None
    try:
        return msgspec.convert(document, Settings, strict=False)
    except msgspec.ValidationError as error:
        # msgspec says, for example: Object contains unknown field `decya` - at `$.routing`
        cause, _, section = str(error).partition(" - at `$")
        keys = re.findall(r"\.(\w+)", section) + re.findall(r"(?:unknown field `|^(?=policy ))([^` ]+)", cause)
        cause = re.sub(r"Object contains unknown field `.+`", "there is no such setting", cause)
        raise InputError(f"bad setting {'.'.join(keys)}: {cause}", path, _line_of(content, keys)) from None


def _line_of(content: str, keys: list[str]) -> int | None:
    """The line of a setting, found by looking for each of its keys from the line of the one before."""
    line_start = None
    for key in keys:
        outside_comments = re.compile(rf"^[^#\n]*?(?<![\w-]){re.escape(key)}[\"']?\s*[=.\]]", re.M)
        if found := outside_comments.search(content, line_start or 0):
            line_start = found.start()
    return None if line_start is None else content.count("\n", 0, line_start) + 1
