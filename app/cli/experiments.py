"""`gate`, and `experiment start`, `list`, `show`, `extend` and `stop`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.options import FILE, command, example, exit_status, experiment_names, require_option, vary_option
from effortgate.cli.output import say, show, show_json, to_type
from effortgate.reports.blocks import Block, Bullets, Facts, Headline, Paragraph, Section, Table
from effortgate.tracking.basics.rewards import REWARD_SOURCES
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import dollars, plural

if TYPE_CHECKING:
    from effortgate.api.experiments import StartedExperiment
    from effortgate.experiments.definition import Experiment
    from effortgate.gates.live.planning import Plan
    from effortgate.gates.verdict.results import Readout

EXIT_STATUS = {"conclusive": 0, "inconclusive": 3, "observing": 4, "not_started": 5}
_NO_EXPERIMENT = Paragraph("There is no experiment yet. `effortgate experiment start --help` shows how to start one.")
_name_argument = click.argument("name", shell_complete=experiment_names)


@command("gate", "effortgate gate triage-medium", "effortgate gate triage-medium --at 2026-03-01T00:00:00Z")
@click.argument("name", required=False, shell_complete=experiment_names)
@click.option("--at", metavar="TIME", help="Use the sessions that had ended by then, and store nothing.")
@require_option
def gate(home: str | None, as_json: bool, name: str | None, at: str | None, require: str | None) -> None:
    """Say what an experiment lets you conclude, or list all gates.

    With NAME the exit status is 0 for conclusive, 3 for inconclusive, 4 for observing and 5 for not started.
    """
    if name is None:
        readouts = effortgate.gate(at=at, home=home)
        if as_json:
            show_json(readouts)
        elif readouts:
            show_gates(readouts)
        else:
            show(_NO_EXPERIMENT)
        raise SystemExit(exit_status(readouts, require, 0))

    readout = effortgate.gate(name, at=at, home=home)
    if as_json:
        show_json(readout)
    else:
        show_readout(home, readout)
    raise SystemExit(exit_status([readout], require, EXIT_STATUS[readout.state]))


def show_gates(readouts: Sequence["Readout"]) -> None:
    """Each readout in two lines."""
    for readout in readouts:
        labels = [readout.state.replace("_", " ")]
        if readout.design == "observational" and readout.opened_at:
            labels.append("observational")
        if readout.stale:
            labels.append("stale")
        if readout.first_given:
            labels.append("changed since first given")
        if readout.alarms:
            labels.append("grader alarm")
        say(f"{readout.experiment}: {', '.join(labels)}", lead=True)
        say(readout.summary, "  ")
        if readout.stale:
            say(f"Since then, {readout.stale}. {readout.next_step_now}", "  ")


def show_readout(home: str | None, readout: "Readout", preface: str = "") -> None:
    from effortgate.reports.result import result_page

    headline, *rest = result_page(readout, home=home).blocks
    assert isinstance(headline, Headline)
    show(headline._replace(text=preface + headline.text), *rest)


@click.group(epilog=example("effortgate experiment list"))
def experiment() -> None:
    """Start, inspect, extend and stop experiments."""


def _question(defined: "Experiment") -> str:
    """What an experiment compares: `effort low against high, for triage (codex, gpt-5.5)`."""
    arms = f"{defined.tag or defined.vary} {', '.join(defined.treatments)} against {defined.control}"
    work = ", ".join(defined.categories) or "all categories"
    if defined.pool:
        work += " pooled"
    fixed = ", ".join(name for name in (defined.harness, *defined.models, defined.effort) if name)
    return f"{arms}, for {work}" + (f" ({fixed})" if fixed else "")


@command(
    "start",
    "effortgate experiment start triage-medium --harness claude-code \\",
    "  --model claude-sonnet-5-6 --control high --treatment medium --category triage",
    group=experiment,
)
@click.argument("name")
@click.option("--harness", help="Such as claude-code. Required unless it is what varies.")
@click.option("--model", "models", multiple=True, help="Each model is a cell of its own. Required unless it varies.")
@click.option("--control", required=True, help="What runs today.")
@click.option("--treatment", "treatments", multiple=True, required=True, help="What to compare with it.")
@click.option("--category", "categories", multiple=True, help="Each category is a cell of its own.")
@click.option("--pool", is_flag=True, help="Merge the categories, or all if none is named.")
@vary_option("effort, model, harness, or a tag's name.")
@click.option("--effort", help="Hold the effort fixed while something else varies.")
@click.option("--since", metavar="TIME", help="Admit history from this time on: a retrospective readout.")
@click.option("--days", type=float, default=7, show_default=True, help="Release this long after the window opens...")
@click.option(
    "--per-cell", type=int, default=24, show_default=True, help="...or when every arm has this many sessions."
)
@click.option(
    "--margin", type=float, default=0.10, show_default=True, help="The loss of reward that counts as no worse."
)
@click.option("--trust-hint", is_flag=True, help="Count sessions whose effort was selected but not confirmed.")
@click.option("--reward-source", help=f"Count only one kind of reward: {', '.join(REWARD_SOURCES)}.")
@click.option("--assigned-only", is_flag=True, help="Count only sessions that `select` or `run` assigned.")
@click.option("--dry-run", is_flag=True, help="Say what to expect, and start nothing.")
def start(home: str | None, sync: bool, as_json: bool, **definition: Any) -> None:
    """Define an experiment. It cannot be edited afterwards."""
    for flag, given in (("harness", definition["harness"]), ("model", definition["models"])):
        if not given and definition["vary"] != flag:
            raise click.UsageError(f"Missing option '--{flag}'.")
    if not (definition["categories"] or definition["pool"]):
        raise click.UsageError("Give --category, or --pool to merge all categories.")
    started = effortgate.experiment_start(**definition, sync=sync, home=home)
    if as_json:
        show_json(started)
        return
    verb = "Would start" if definition["dry_run"] else "Started"
    window = (
        f"Its window opens when the first attributable session ends, and releases {started.days:g} days later or at "
        f"{started.per_cell} sessions for every arm."
    )
    steps = [] if definition["dry_run"] else [_how_to_go_on(started, home)]
    show(Headline(f"{verb} {started.name}: {_question(started)}."), Paragraph(window), *steps, _plan(started))


def _how_to_go_on(started: "Experiment", home: str | None) -> Block:
    category = started.categories[0] if started.categories else "CATEGORY"
    options = ["--category", category, "--check", "YOUR_TESTS", *(["--home", home] if home else [])]
    steps: list[Block] = [
        Paragraph("Start each session with `effortgate run`, which picks its arm at random:"),
        to_type("run", *options, "--", "YOUR_AGENT"),
        Paragraph("Read it out with:"),
        to_type("gate", started.name, home=home),
    ]
    return Section("", steps)


def _plan(started: "StartedExperiment") -> Block:
    plan = started.plan
    basis = "as in your history" if plan.from_history else "assumed, for want of history"
    intro = f"What to expect, if rewards have a standard deviation of {plan.reward_sd:.2f} ({basis}):"
    expected = [*_sessions_expected(started), _dollars_expected(plan), _days_expected(plan)]
    return Section("", [Paragraph(intro), Bullets(expected)])


def _sessions_expected(started: "StartedExperiment") -> list[str]:
    from effortgate.gates.live.planning import size_if_pass_fail
    from effortgate.gates.stats.intervals import planned_sizes

    plan = started.plan
    lines = [f"{started.per_cell} sessions an arm can detect a difference of about {plan.detectable_difference:.2f}."]
    if plan.sessions_for_no_worse is None:
        lines.append("Equal arms are unlikely to read no_worse at any planned look. Raise --per-cell or --margin.")
    else:
        advice = ", so expect to extend it" if plan.sessions_for_no_worse > started.per_cell else ""
        lines.append(f"Equal arms need about {plan.sessions_for_no_worse} sessions each to read no_worse{advice}.")
    if not plan.from_history:
        size = size_if_pass_fail(started) or f"more than {planned_sizes(started.per_cell)[-1]}"
        lines.append(f"If rewards are pass/fail and 80% pass, they need {size} each.")
    return lines


def _dollars_expected(plan: "Plan") -> str:
    if plan.usd_to_first_look is None:
        return "No such session has a known cost yet, so the dollars that this takes are unknown."
    line = f"The sessions of all arms cost about {dollars(plan.usd_to_first_look)} up to the first look"
    if plan.usd_to_no_worse is not None:
        line += f", and {dollars(plan.usd_to_no_worse)} up to no_worse"
    if plan.costs_assumed_for:
        line += f", if sessions on {', '.join(plan.costs_assumed_for)} cost what your others did"
    return line + "."


def _days_expected(plan: "Plan") -> str:
    if plan.sessions_per_day is None:
        return "A cell has had no rewarded session lately, so the days that this takes are unknown."
    further = f", and no_worse {plan.days_to_no_worse:,.0f}" if plan.days_to_no_worse else ""
    return (
        f"At the recent {plan.sessions_per_day:,.1f} sessions a day, the first look takes "
        f"{plan.days_to_first_look:,.1f} days{further}."
    )


@command("list", "effortgate experiment list", group=experiment)
def list_(home: str | None, as_json: bool) -> None:
    """List all definitions."""
    found = effortgate.experiment_list(home=home)
    if as_json:
        show_json(found)
    elif found:
        show(Table(["Name", "Started", "Compares"], [_list_row(defined) for defined in found]))
    else:
        show(_NO_EXPERIMENT)


def _list_row(defined: "Experiment") -> list[str]:
    replayed = f"; a replay of {plural(len(defined.tasks), 'task')}" if defined.kind == "replay" else ""
    stopped = "; stopped" if defined.stopped_at else ""
    return [defined.name, f"{defined.started_at:%Y-%m-%d}", _question(defined) + replayed + stopped]


@command("show", "effortgate experiment show triage-medium", group=experiment)
@_name_argument
def show_(home: str | None, as_json: bool, name: str) -> None:
    """Show one definition."""
    found = effortgate.experiment_show(name, home=home)
    if as_json:
        show_json(found)
        return
    facts = {
        "Started": minute(found.started_at),
        "History since": minute(found.since) if found.since else None,
        **_how_it_ends(found),
        "Margin": str(found.margin),
        "Reward source": found.reward_source,
        "Trusts hints": "yes" if found.trust_hint else None,
        "Assigned only": "yes" if found.assigned_only else None,
        "Extended": ", ".join(map(minute, found.extensions)),
        "Stopped": minute(found.stopped_at) if found.stopped_at else None,
    }
    show(Headline(f"{found.name}: {_question(found)}."), Facts(list(facts.items())))


def _how_it_ends(defined: "Experiment") -> dict[str, str]:
    if defined.kind != "replay":
        return {"Releases": f"after {defined.days:g} days, or at {defined.per_cell} sessions for every arm"}
    cost_limit = f" and {dollars(defined.cost_limit)}" if defined.cost_limit else ""
    return {
        "Replays": f"{plural(len(defined.tasks), 'task')} of {defined.task_file}, until a verdict",
        "Overlay": ", ".join(defined.overlay),
        "Order": f"seed {defined.seed}, for {'up to ' if defined.rounds > 1 else ''}{plural(defined.rounds, 'round')}",
        "Limits": f"{defined.timeout:g} s{cost_limit} an attempt",
    }


@command("extend", "effortgate experiment extend triage-medium", group=experiment)
@_name_argument
@click.option("--tasks", type=FILE, metavar="FILE", help="A replay's task file, if not the one that it last had.")
def extend(home: str | None, sync: bool, as_json: bool, name: str, tasks: str | None) -> None:
    """Reopen the undecided cells until the next planned look.

    A replay gets the new tasks of its task file appended, in a random order.
    """
    changed = effortgate.experiment_extend(name, tasks=tasks, sync=sync, home=home)
    _show_change("Extended", changed, home, as_json)


@command("stop", "effortgate experiment stop triage-medium", group=experiment)
@_name_argument
def stop(home: str | None, sync: bool, as_json: bool, name: str) -> None:
    """End an experiment with a last, unplanned look."""
    changed = effortgate.experiment_stop(name, sync=sync, home=home)
    _show_change("Stopped", changed, home, as_json)


def _show_change(verb: str, changed: "Experiment", home: str | None, as_json: bool) -> None:
    if as_json:
        show_json(changed)
    else:
        show_readout(home, effortgate.gate(changed.name, home=home), f"{verb} {changed.name}. ")
