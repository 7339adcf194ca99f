"""From the options that a user typed to a sound definition of an experiment, live or replayed."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import get_close_matches

from effortgate.experiments.assignment import REPLAYS_OWN_TAGS, harness_of
from effortgate.experiments.definition import (
    ARM,
    AUTO,
    DEFAULT_MARGIN,
    DIMENSIONS,
    MAX_ROUNDS,
    Experiment,
    Repeats,
    shuffled,
)
from effortgate.experiments.replay.tasks import Task, difference
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import EFFORT_LEVELS, UNKNOWN, canonical_model, is_known
from effortgate.tracking.basics.rewards import REWARD_SOURCES
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.basics.wording import command_to_type, plural
from effortgate.tracking.harnesses.registry import canonical_harness, harness_named
from effortgate.tracking.sessions.arms import Arm, names_a_harness, refuse_effort_in_model
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import new_id

MAX_COMPARISONS = 200
DEFAULT_CATEGORY = "replay"
DEFAULT_TIMEOUT = 1800.0
DEFAULT_COST_LIMIT = 5.0
SEARCH_COST_LIMIT = 20.0
"""The control of a search is often the dearest model at a high effort, which should seldom be cut short."""
_OPTION_OF = {
    "vary": "--vary",
    "harness": "--harness",
    "models": "--model",
    "effort": "--effort",
    "control": "--control",
    "treatments": "--treatment",
    "categories": "--category",
    "margin": "--margin",
    "seed": "--seed",
    "timeout": "--timeout",
    "cost_limit": "--cost-limit",
    "overlay": "--overlay",
}
"""What is fixed at the start, and the option that sets each."""
_FAMILIES = {"claude", "sonnet", "opus", "opusplan", "haiku", "fable", "gpt", "gemini"}
_MAKERS_HARNESSES = dict.fromkeys(_FAMILIES - {"gemini"}, "claude-code") | {"gpt": "codex"}
_SIZES = {"pro", "flash", "lite", "mini", "nano", "latest"}


@dataclass(frozen=True)
class Draft:
    """An experiment's options, unchecked. The fields mean what they mean in `Experiment`."""

    name: str
    control: str
    treatments: str | Iterable[str]
    harness: str | None = None
    models: str | Iterable[str] = ()
    categories: str | Iterable[str] = ()
    pool: bool = False
    vary: str = "effort"
    effort: str | None = None
    since: datetime | str | None = None
    days: float = 7
    per_cell: int = 24
    margin: float = DEFAULT_MARGIN
    trust_hint: bool = False
    reward_source: str | None = None
    assigned_only: bool = False


def define(draft: Draft, aliases: Mapping[str, str], now: datetime) -> Experiment:
    """The experiment that a draft describes, in canonical names. It raises `InputError` if the draft is unsound."""
    draft = replace(draft, models=_each(draft.models), treatments=_each(draft.treatments))
    vary = canonical_dimension(draft.vary)
    for model in [draft.control, *_each(draft.treatments)] if vary == "model" else _each(draft.models):
        refuse_effort_in_model(values.text(model, "model"), is_varied=vary == "model")
    models = _canonical_names("model", draft.models, aliases)
    control = _canonical_names(vary, draft.control, aliases)
    treatments = _canonical_names(vary, draft.treatments, aliases)
    typed_models = models | control | treatments if vary == "model" else models
    reward_source = draft.reward_source and values.choice(draft.reward_source, "--reward-source", REWARD_SOURCES)

    experiment = Experiment(
        id=new_id(),
        name=values.text(draft.name, "the experiment's name"),
        harness=_canonical_name("harness", draft.harness, aliases) if draft.harness else None,
        models=list(models),
        categories=list(_canonical_names("category", draft.categories, aliases)),
        pool=draft.pool,
        vary=vary,
        effort=_canonical_name("effort", draft.effort, aliases) if draft.effort else None,
        control=next(iter(control)),
        treatments=list(treatments),
        since=parse_time(draft.since, "--since") if draft.since else None,
        days=values.number(draft.days, "--days", 1e-6, 3650),
        per_cell=values.count(values.number(draft.per_cell, "--per-cell", 2, 100_000), "--per-cell"),
        margin=values.number(draft.margin, "--margin", 0.001, 1),
        trust_hint=draft.trust_hint,
        reward_source=reward_source,
        assigned_only=draft.assigned_only,
        launch_as={name: typed for name, typed in typed_models.items() if name != typed},
        started_at=now,
    )
    _check_dimensions(experiment)
    _check_arms(experiment)
    _check_history(experiment)
    return experiment


def canonical_dimension(vary: str) -> str:
    """`effort`, `model`, `harness` or `tag:NAME`, from what was given as `--vary`."""
    vary = values.text(vary, "--vary")
    if vary.lower() in DIMENSIONS:
        return vary.lower()
    return "tag:" + re.sub(r"^tags?[:.]", "", vary)


def _canonical_names(dimension: str, given: str | Iterable[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Each distinct name, with the way that it was typed."""
    return {_canonical_name(dimension, text, aliases): values.text(text, dimension) for text in _each(given)}


def _each(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _canonical_name(dimension: str, text: str, aliases: Mapping[str, str]) -> str:
    text = values.text(text, dimension)
    if dimension == "harness":
        return canonical_harness(text)
    if dimension not in ("model", "effort"):
        return text
    if "," in text:
        raise InputError(f"{quoted(text)} does not name one {dimension}; repeat the option for each")
    name = canonical_model(text, aliases) if dimension == "model" else values.effort(text, "effort")
    if name is None or not is_known(name):
        raise InputError(f"{quoted(text)} does not name one {dimension}; name the {dimension} that really runs")
    return name


def _check_dimensions(experiment: Experiment) -> None:
    fixed = {"harness": experiment.harness, "model": experiment.models, "effort": experiment.effort}
    if fixed.get(experiment.vary):
        raise InputError(f"the {experiment.vary} is what varies, so give it as --control and --treatment only")
    for dimension in ("harness", "model"):
        if dimension != experiment.vary and not fixed[dimension]:
            raise InputError(f"an experiment needs --{dimension}")
    if not (experiment.categories or experiment.pool):
        raise InputError("an experiment needs --category, or --pool to merge all categories")


def _check_arms(experiment: Experiment) -> None:
    if not experiment.treatments or experiment.control in experiment.treatments:
        raise InputError(f"an experiment needs a treatment, and none may be the control ({experiment.control})")
    if len(experiment.cells) * len(experiment.treatments) > MAX_COMPARISONS:
        raise InputError(f"an experiment may have at most {MAX_COMPARISONS} comparisons")


def _check_history(experiment: Experiment) -> None:
    if experiment.since and experiment.since > experiment.started_at:
        raise InputError("--since admits history, so it cannot lie in the future")
    if experiment.since and experiment.assigned_only:
        raise InputError("--assigned-only cannot go with --since: no earlier session was assigned by this experiment")


def unseen_names(experiment: Experiment, sessions: Sequence[SessionBrief]) -> Iterator[str]:
    """A warning for each name that no session has. A misspelt one would otherwise show only as a gate never started."""
    named = {
        "harness": [experiment.harness] if experiment.harness else [],
        "model": experiment.models,
        "category": experiment.categories,
    }
    if experiment.tag is None:
        named[experiment.vary] = experiment.arms

    for dimension, names in named.items():
        seen = {getattr(session, dimension) for session in sessions} - {None}
        if dimension == "effort":
            seen.update(EFFORT_LEVELS)
        for name in names:
            if seen and name not in seen:
                close = get_close_matches(name, seen, 1)
                suggestion = f"; did you mean {close[0]!r}?" if close else ""
                yield f"no session so far has the {dimension} {name!r}{suggestion}"


def is_family(model: str) -> bool:
    """Whether a canonical model name lacks a version, as `sonnet` does, and so stands for whichever is current."""
    words = set(_words(model))
    return bool(words & _FAMILIES) and words <= _FAMILIES | _SIZES


def refuse_families(experiment: Experiment, sessions: Sequence[SessionBrief]) -> None:
    """Transcripts name the version that ran, so an experiment on a family would leave out every session.

    A family is allowed where `sessions` were logged or imported under that very name, since those do count.
    """
    for model in filter(is_family, experiment.all_models):
        if not any(session.model == model and session.selected_model is None for session in sessions):
            version = _latest_version(model, sessions)
            example = f", such as {version}" if version else ""
            raise InputError(
                f"{quoted(model)} names a family of models, but a session records the version that ran, so none would "
                f"count; name the version{example}, or add {quoted(model)} to [aliases] in the settings"
            )


def _latest_version(family: str, sessions: Sequence[SessionBrief]) -> str | None:
    """The member of the family that ran last."""
    wanted = set(_words(family)) - {"latest"}
    for model in dict.fromkeys(session.model for session in reversed(sessions)):
        if model and not is_family(model) and wanted <= set(_words(model)):
            return model
    return None


def _words(model: str) -> list[str]:
    return re.split(r"[-_ ]+", model.lower())


@dataclass(frozen=True)
class ReplayDraft:
    """A replay's options, unchecked. None means the default, or what a replay that has started has."""

    experiment: Draft
    task_file: str
    tasks: Sequence[Task]
    repeats: int | str = 1
    seed: int | None = None
    timeout: float | None = None
    cost_limit: float | None = None
    has_own_command: bool = False
    overlay: Sequence[str] = ()
    overlay_digests: Mapping[str, str] | None = None


def define_replay(draft: ReplayDraft, aliases: Mapping[str, str], now: datetime) -> Experiment:
    """The replay that a draft describes. It raises `InputError` if the draft is unsound."""
    varies_arms = values.text(draft.experiment.vary, "--vary").lower() == ARM
    experiment = (_define_whole_arms if varies_arms else define)(draft.experiment, aliases, now)
    if experiment.tag in REPLAYS_OWN_TAGS:
        raise InputError(f"a replay sets the tag {quoted(experiment.tag)} itself, so it cannot vary it")
    seed = int(experiment.id[:8], 16) if draft.seed is None else values.count(draft.seed, "--seed")
    digests = {task.id: task.fingerprint for task in draft.tasks}
    timeout = DEFAULT_TIMEOUT if draft.timeout is None else values.number(draft.timeout, "--timeout", 0.001, 1e7)
    of_a_replay = {
        "kind": "replay",
        "task_file": draft.task_file,
        "tasks": shuffled(digests, seed),
        "task_digests": digests,
        "repeats": _repeats(draft.repeats),
        "seed": seed,
        "timeout": timeout,
        "overlay": draft.overlay,
        "overlay_digests": draft.overlay_digests or {},
        "cost_limit": _cost_limit(draft, experiment),
    }
    return Experiment.model_validate(dict(experiment) | of_a_replay)


def _define_whole_arms(draft: Draft, aliases: Mapping[str, str], now: datetime) -> Experiment:
    """A treatment that names no harness has that of --harness, or else the control's."""
    if _each(draft.models) or draft.effort:
        raise InputError(
            "with --vary arm, the model and the effort are part of --control and each --treatment, as in "
            "claude-sonnet-5-6@high; a tag called arm is --vary tag:arm"
        )
    given = _canonical_name("harness", draft.harness, aliases) if draft.harness else None
    control = typed_arm(draft.control, given, given)
    typed = [control, *(typed_arm(name, given, given or control.harness) for name in _each(draft.treatments))]
    arms = [arm._replace(model=_canonical_name("model", arm.model, aliases)) for arm in typed]
    has_one_harness = all(arm.harness == control.harness for arm in arms)
    names = [arm.short_name if has_one_harness else arm.name for arm in arms]

    as_tags = replace(draft, vary=ARM, harness=control.harness, models=control.model, control=names[0])
    return define(replace(as_tags, treatments=names[1:]), aliases, now).model_copy(
        update={
            "vary": ARM,
            "harness": control.harness if has_one_harness else None,
            "models": [],
            "launch_as": {arm.model: one.model for arm, one in zip(arms, typed, strict=True) if arm != one},
        }
    )


def typed_arm(text: str, given: str | None, usual: str | None) -> Arm:
    """`given` is the harness that an option names, and `usual` that of an arm which names none."""
    text = values.text(text, "an arm")
    if text.lower() in EFFORT_LEVELS:
        raise InputError(f"{quoted(text)} is an effort, and an arm names its model too, as in claude-sonnet-5-6@{text}")
    if names_a_harness(text, given):
        return Arm.parse(text)
    arm = Arm.parse(f"{usual or UNKNOWN}:{text}")
    harness = usual or harness_of_maker(arm.model)
    if harness is None:
        raise InputError(f"{quoted(text)} names no harness; write it as HARNESS:{text}")
    return arm._replace(harness=harness)


def harness_of_maker(model: str) -> str | None:
    """The harness that a model's own maker publishes."""
    return _MAKERS_HARNESSES.get(_words(canonical_model(model, {}) or "")[0])


def _repeats(given: int | str) -> Repeats:
    if str(given).strip().lower() == AUTO:
        return "auto"
    return values.count(values.number(given, "--repeats, unless it is auto,", 1, MAX_ROUNDS), "--repeats")


def _cost_limit(draft: ReplayDraft, experiment: Experiment) -> float | None:
    """A limit that held for only some arms would treat them differently."""
    is_followed = all(harness_named(harness_of(experiment, arm)).has_transcripts for arm in experiment.arms)
    if draft.cost_limit is None:
        usual = SEARCH_COST_LIMIT if experiment.vary == ARM else DEFAULT_COST_LIMIT
        return usual if is_followed and not draft.has_own_command else None
    if not is_followed:
        why = "not every arm's client keeps a log in which its spending can be followed"
        raise InputError(f"--cost-limit cannot be kept, as {why}; --timeout limits every attempt")
    return values.number(draft.cost_limit, "--cost-limit", 0.0001, 1e6)


def check_same(stored: Experiment, typed: Experiment, draft: ReplayDraft) -> None:
    """Refuse to go on with other options or other tasks than the replay has."""
    left_to_stored = {name for name in ("seed", "timeout", "cost_limit") if getattr(draft, name) is None}
    for name, option in _OPTION_OF.items():
        fixed = getattr(stored, name)
        if name not in left_to_stored and getattr(typed, name) != fixed:
            value = ", ".join(fixed) if isinstance(fixed, list) else fixed
            was = f"without {option}" if value in (None, "") else f"with {option} {value}"
            raise InputError(f"{quoted(stored.name)} was started {was}, which cannot change; use a new name")
    for ref, files in stored.overlay_digests.items():
        if typed.overlay_digests.get(ref) != files:
            raise InputError(
                f"{ref} has other files in {', '.join(stored.overlay)} than when {quoted(stored.name)} started; "
                "use a new name to test those"
            )
    if typed.rounds < stored.rounds:
        raise InputError(
            f"{quoted(stored.name)} has --repeats {stored.repeats}, which can only be raised; give that again"
        )
    if added := new_tasks(stored, draft.tasks, draft.task_file):
        command = command_to_type("experiment", "extend", stored.name, "--tasks", draft.task_file)
        raise InputError(
            f"has changed: it has {plural(len(added), 'new task')}. `{command}` appends them", draft.task_file
        )


def new_tasks(stored: Experiment, tasks: Sequence[Task], task_file: str) -> dict[str, str]:
    """The fingerprints of the tasks that a replay does not have yet. Any other change is refused."""
    added, changed, removed = difference(stored.task_digests, tasks)
    moved = ". If it starts from a branch that has moved, give it that `id`, and the earlier commit as its `start`"
    for ids, what, remark in ((changed, "changed", moved), (removed, "removed", "")):
        if ids:
            more = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
            raise InputError(
                f"has changed since {quoted(stored.name)} started ({what}: task {quoted(ids[0])}{more}); "
                f"put it back as it was, or use a new name{remark}",
                task_file,
            )
    return {task.id: task.fingerprint for task in tasks if task.id in added}
