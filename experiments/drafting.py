"""From the options that a user typed to a sound definition of an experiment."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

from effortgate.experiments.definition import DIMENSIONS, Experiment
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import EFFORT_LEVELS, canonical_model, is_known
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import new_id

MAX_COMPARISONS = 200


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
    margin: float = 0.10
    trust_hint: bool = False
    reward_source: str | None = None
    assigned_only: bool = False


def define(draft: Draft, aliases: Mapping[str, str], now: datetime) -> Experiment:
    """The experiment that a draft describes, in canonical names. It raises `InputError` if the draft is unsound."""
    vary = canonical_dimension(draft.vary)
    models = _canonical_names("model", draft.models, aliases)
    control = _canonical_names(vary, draft.control, aliases)
    treatments = _canonical_names(vary, draft.treatments, aliases)
    typed_models = models | control | treatments if vary == "model" else models
    reward_source = draft.reward_source and values.choice(draft.reward_source, "--reward-source", values.REWARD_SOURCES)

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
    texts = [given] if isinstance(given, str) else given
    return {_canonical_name(dimension, text, aliases): values.text(text, dimension) for text in texts}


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
