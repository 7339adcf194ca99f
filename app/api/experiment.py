"""`experiment start`, `list`, `show`, `extend` and `stop`."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from difflib import get_close_matches

from effortgate.experiments.definition import DIMENSIONS, EXTEND, STOP, Experiment, covers, start_event
from effortgate.gates.readout.planning import Plan, plan
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.names import EFFORT_LEVELS, canonical_model, is_known
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now, parse_time
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.workspace.experiments import evaluate, find_experiment, load_experiments
from effortgate.workspace.opening import Workspace, open_workspace

MAX_COMPARISONS = 200


class StartedExperiment(Experiment):
    plan: Plan


def experiment_start(
    name: str,
    *,
    control: str,
    treatments: str | Iterable[str],
    harness: str | None = None,
    models: str | Iterable[str] = (),
    categories: str | Iterable[str] = (),
    pool: bool = False,
    vary: str = "effort",
    effort: str | None = None,
    since: datetime | str | None = None,
    days: float = 7,
    per_cell: int = 24,
    margin: float = 0.10,
    trust_hint: bool = False,
    reward_source: str | None = None,
    assigned_only: bool = False,
    dry_run: bool = False,
    sync: bool = True,
    home: HomeLike = None,
) -> StartedExperiment:
    """Define an experiment, and say what it can be expected to show. The definition cannot be edited afterwards."""
    vary = values.text(vary, "--vary")
    vary = vary.lower() if vary.lower() in DIMENSIONS else "tag:" + re.sub(r"^tags?[:.]", "", vary)
    spellings: dict[str, str] = {}
    with open_workspace(home) as workspace:

        def canonical(dimension: str, given: str | Iterable[str]) -> list[str]:
            texts = [values.text(text, dimension) for text in ([given] if isinstance(given, str) else given)]
            names = {_canonical(workspace, dimension, text): text for text in texts}
            spellings.update({name: text for name, text in names.items() if dimension == "model" and name != text})
            return list(names)

        experiment = Experiment(
            id=new_id(),
            name=values.text(name, "the experiment's name"),
            harness=canonical("harness", harness)[0] if harness else None,
            models=canonical("model", models),
            categories=canonical("category", categories),
            pool=pool,
            vary=vary,
            effort=canonical("effort", effort)[0] if effort else None,
            control=canonical(vary, control)[0],
            treatments=canonical(vary, treatments),
            since=parse_time(since, "--since") if since else None,
            days=values.number(days, "--days", 1e-6, 3650),
            per_cell=values.count(values.number(per_cell, "--per-cell", 2, 100_000), "--per-cell"),
            margin=values.number(margin, "--margin", 0.001, 1),
            trust_hint=trust_hint,
            reward_source=reward_source and values.choice(reward_source, "--reward-source", values.REWARD_SOURCES),
            assigned_only=assigned_only,
            launch_as=spellings,
            started_at=now(),
        )
        _check(experiment)
        rows = workspace.ledger.briefs()
        expected = plan(experiment, rows, experiment.started_at)
        with workspace.ledger.transaction():
            if any(other.name == experiment.name for other in load_experiments(workspace)):
                raise InputError(
                    f"the experiment {quoted(experiment.name)} exists and cannot be edited; use a new name"
                )
            _warn_of_rivals(workspace, experiment)
            if not dry_run:
                workspace.ledger.events.add(start_event(experiment))
        _warn_of_unseen_names(experiment, rows)
        if not dry_run:
            workspace.sync_later(sync)
    return StartedExperiment(**dict(experiment), plan=expected)


def _canonical(workspace: Workspace, dimension: str, text: str) -> str:
    if dimension == "harness":
        return canonical_harness(text)
    if dimension not in ("model", "effort"):
        return text
    if "," in text:
        raise InputError(f"{quoted(text)} does not name one {dimension}; repeat the option for each")
    name = canonical_model(text, workspace.settings.aliases) if dimension == "model" else values.effort(text, "effort")
    if name is None or not is_known(name):
        raise InputError(f"{quoted(text)} does not name one {dimension}; name the {dimension} that really runs")
    return name


def _check(experiment: Experiment) -> None:
    fixed = {"harness": experiment.harness, "model": experiment.models, "effort": experiment.effort}
    if fixed.get(experiment.vary):
        raise InputError(f"the {experiment.vary} is what varies, so give it as --control and --treatment only")
    for dimension in ("harness", "model"):
        if dimension != experiment.vary and not fixed[dimension]:
            raise InputError(f"an experiment needs --{dimension}")
    if not (experiment.categories or experiment.pool):
        raise InputError("an experiment needs --category, or --pool to merge all categories")
    if not experiment.treatments or experiment.control in experiment.treatments:
        raise InputError(f"an experiment needs a treatment, and none may be the control ({experiment.control})")
    if len(experiment.cells) * len(experiment.treatments) > MAX_COMPARISONS:
        raise InputError(f"an experiment may have at most {MAX_COMPARISONS} comparisons")
    if experiment.since and experiment.since > experiment.started_at:
        raise InputError("--since admits history, so it cannot lie in the future")
    if experiment.since and experiment.assigned_only:
        raise InputError("--assigned-only cannot go with --since: no earlier session was assigned by this experiment")


def _warn_of_rivals(workspace: Workspace, new: Experiment) -> None:
    """Of two open experiments on the same work, the older gets every assignment."""
    from effortgate.workspace.routing_state import standings

    rivals = {
        old.name: None
        for old, cell, _, _ in standings(workspace, new.started_at).open_cells
        if None in (old.harness, new.harness) or old.harness == new.harness
        if not new.categories or any(covers(old, cell, category) for category in new.categories)
    }
    for name in rivals:
        logger.warning("%s is open for the same work; `run` and `select` serve it first, until it releases", name)


def _warn_of_unseen_names(experiment: Experiment, rows: Sequence[SessionBrief]) -> None:
    """A misspelt name would otherwise show only as a gate that never starts."""
    named = {"harness": [experiment.harness], "model": experiment.models, "category": experiment.categories}
    for dimension, names in (named | {experiment.vary: experiment.arms}).items():
        if dimension == experiment.vary and experiment.tag:
            continue
        seen = {getattr(row, dimension) for row in rows} - {None}
        seen |= set(EFFORT_LEVELS) if dimension == "effort" else set()
        for name in (name for name in names if seen and name not in seen):  # type: ignore[attr-defined]
            close = get_close_matches(name, seen, 1)
            logger.warning(
                "no session so far has the %s %r%s", dimension, name, f"; did you mean {close[0]!r}?" if close else ""
            )


def experiment_list(*, home: HomeLike = None) -> list[Experiment]:
    """All definitions, the oldest first."""
    with open_workspace(home) as workspace:
        return load_experiments(workspace)


def experiment_show(name: str, *, home: HomeLike = None) -> Experiment:
    """One definition, with its extensions and its stop."""
    with open_workspace(home) as workspace:
        return find_experiment(workspace, name)


def experiment_extend(name: str, *, sync: bool = True, home: HomeLike = None) -> Experiment:
    """Reopen the undecided cells, with the sessions since release, until the next planned look or `days` more."""
    with open_workspace(home) as workspace:
        experiment = find_experiment(workspace, name)
        (readout,) = evaluate(workspace, [experiment])
        if experiment.stopped_at:
            raise InputError(f"{quoted(name)} was stopped, and cannot be extended")
        if readout.state != "inconclusive":
            raise InputError(f"{quoted(name)} is {readout.state}; only an inconclusive readout can be extended")
        if all(cell.closed for cell in readout.cells if cell.verdict == "inconclusive"):
            raise InputError(f"{quoted(name)} has had its last planned look; start a new experiment")
        workspace.ledger.events.add(
            Event(new_id(), EXTEND, experiment.id, now(), {"number": len(experiment.extensions) + 1})
        )
        workspace.sync_later(sync)
        return find_experiment(workspace, name)


def experiment_stop(name: str, *, sync: bool = True, home: HomeLike = None) -> Experiment:
    """End an experiment with a last, unplanned look. A readout that is already released stays as it is."""
    with open_workspace(home) as workspace:
        experiment = find_experiment(workspace, name)
        if experiment.stopped_at is None:
            workspace.ledger.events.add(Event(new_id(), STOP, experiment.id, now(), {}))
            experiment = find_experiment(workspace, name)
            evaluate(workspace, [experiment])
            workspace.sync_later(sync)
        return experiment
