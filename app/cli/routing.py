"""`select` and `run`."""

import shlex
from typing import Any

import click

import effortgate
from effortgate.cli.log import caveats, describe
from effortgate.cli.options import FILE, command, options, tag_option
from effortgate.cli.output import cost, number, say, show_json, table
from effortgate.reports.blocks import visible
from effortgate.runner.variables import arm_variables
from effortgate.tracking.basics.wording import command_to_type

selection_options = options(
    click.option("--category", help="The kind of work. Without it, one is chosen."),
    click.option(
        "--arm",
        "arms",
        multiple=True,
        metavar="ARM",
        help="A candidate, as harness:model@effort. By default routing.arms.",
    ),
    click.option("--seed", type=int, help="Make the draw repeatable."),
    click.option("--policy", type=click.Choice(["pooled", "beta"]), help="By default pooled."),
    click.option("--cost-price", type=float, help="The reward that one dollar a session is worth."),
)


@command(
    "select",
    "effortgate select --category triage --arm codex:gpt-5.5@low --arm codex:gpt-5.5@high",
    'eval "$(effortgate select --category triage --shell)"',
)
@selection_options
@click.option("--shell", is_flag=True, help="Print EFFORTGATE_* variables for `eval`.")
@click.option("--explain", is_flag=True, help="Say why, with the draws behind the choice.")
def select(home: str | None, as_json: bool, shell: bool, explain: bool, **request: Any) -> None:
    """Choose the arm for the next session."""
    if shell and as_json:
        raise click.UsageError("--shell and --json cannot go together.")
    chosen = effortgate.select(**request, home=home)
    if as_json:
        show_json(chosen)
        return
    if shell:
        for name, value in arm_variables(chosen.assignment, chosen, chosen.experiment).items():
            click.echo(f"{name}={shlex.quote(value)}", color=True)
        return
    tags = "".join(f" with {name}={value}" for name, value in chosen.tags.items())
    say(f"Run {chosen.arm}{tags} for {chosen.category}.", lead=True)
    say(f"Then log it with --assignment {chosen.assignment}")
    if explain:
        _explain(chosen)


def _explain(chosen: "effortgate.Selection") -> None:
    say()
    if chosen.category_draws:
        ranked = sorted(chosen.category_draws.items(), key=lambda item: -item[1])
        say("Categories drew: " + ", ".join(f"{name} {draw:.2f}" for name, draw in ranked) + ".")
    say(f"Why this arm: {chosen.reason}.")
    if chosen.candidates:
        table(
            ["Arm", ">n", ">Mean", ">sd", ">Draw", ">USD", ">Score"],
            [
                (c.arm, f"{c.n:.0f}", *map(number, (c.mean, c.sd, c.draw)), cost(c.mean_cost_usd), f"{c.score:.3f}")
                for c in chosen.candidates
            ],
        )


@command(
    "run",
    "effortgate run --category code --check 'make test' --must-fail-first -- \\",
    "  claude -p 'Fix the build' --permission-mode acceptEdits --allowedTools 'Bash(make test)'",
    "effortgate run --category code -- my-agent --model {model} --effort {effort}",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@selection_options
@click.option("--check", metavar="CMD", help="A shell command that gives reward 1 if it succeeds, else 0.")
@click.option("--score", metavar="CMD", help="In place of --check: one whose last line is a reward from 0 to 1.")
@click.option("--must-fail-first", is_flag=True, help="Run the check beforehand too. If it passes, launch nothing.")
@click.option("--rate", is_flag=True, help="When the agent exits, ask for a rating from 1 to 5.")
@click.option("--check-timeout", type=float, metavar="SECONDS", help="A check that takes longer fails.")
@click.option("--journal", type=FILE, help="The agent's journal: a file, folder or pattern. May hold {session_id}.")
@click.option("--transcript", type=FILE, help="Where the agent writes its transcript, if not in a usual folder.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop the agent, and all it started, after this long.")
@click.option("--task", metavar="TEXT", help="Inject the lessons that match this text.")
@click.option("--lessons", type=FILE, metavar="DIR", help="Inject those of this folder that match the task or command.")
@click.option("--halt-on-lock-in", is_flag=True, help="Stop the agent when the guard says HALT.")
@tag_option
def run(home: str | None, sync: bool, **arguments: Any) -> None:
    """Select an arm, run the agent on it, and log the session.

    A known harness, such as `claude`, gets its own flags. Any other command gets {model}, {effort}, {session_id},
    {category} and {lessons} filled in, and EFFORTGATE_* variables. The agent's output and exit status pass through.
    """
    result = effortgate.run(**arguments, sync=sync, home=home)
    session = result.session
    if arguments["rate"] and "explicit" not in session.rewards and session.status != "infra_failure":
        later = command_to_type("rate", "--session-id", session.session_id)
        sentence = f"Logged, but not rated. Its effort stays hidden until you add a rating to `{later}`."
    else:
        caveats(session)
        assigned = f" Assigned by {result.selection.experiment}." if result.selection.experiment else ""
        sentence = describe(session) + assigned
    click.echo(f"effortgate: {visible(sentence)}", err=True)
    raise SystemExit(result.exit_status)
