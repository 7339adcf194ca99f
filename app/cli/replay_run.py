"""`replay run`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.gate import EXIT_STATUS, show_readout
from effortgate.cli.options import FILE, command, experiment_names
from effortgate.cli.output import say, show_json
from effortgate.cli.replay_views import ProgressLines, show_plan

if TYPE_CHECKING:
    from effortgate.gates.replay.planning import ReplayPlan


@command(
    "run",
    "effortgate replay run try-medium --tasks tasks.toml --harness claude-code \\",
    "  --model claude-sonnet-5-6 --control high --treatment medium --budget 50",
)
@click.argument("name", shell_complete=experiment_names)
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
@click.option("--tasks", type=FILE, required=True, metavar="FILE", help="The task file, as `replay mine` writes it.")
@click.option("--harness", help="Such as claude-code. Required unless it is what varies.")
@click.option("--model", help="Required unless it is what varies.")
@click.option("--control", required=True, help="What runs today.")
@click.option("--treatment", "treatments", multiple=True, required=True, help="What to compare with it.")
@click.option("--budget", type=float, required=True, metavar="USD", help="The total over all runs of this replay.")
@click.option("--vary", default="effort", show_default=True, help="effort, model, harness, or a tag's name.")
@click.option("--effort", help="Hold the effort fixed while something else varies.")
@click.option("--category", help="The category of its sessions. By default replay.")
@click.option(
    "--margin", type=float, default=0.10, show_default=True, help="The loss of reward that counts as no worse."
)
@click.option("--jobs", type=int, default=1, show_default=True, help="How many attempts run at once.")
@click.option("--repeats", type=int, default=1, show_default=True, help="How often each arm runs each task.")
@click.option("--seed", type=int, help="Fix the order of tasks and of arms.")
@click.option("--timeout", type=float, metavar="SECONDS", help="An attempt's time limit. By default 1800.")
@click.option("--cost-limit", type=float, metavar="USD", help="Its cost limit, where the client has one. By default 5.")
@click.option("--retry-wait", type=float, default=5, metavar="SECONDS", help="The first wait for a failing provider.")
@click.option("--score", metavar="CMD", help="In place of each check: a command whose last line is a reward, 0 to 1.")
@click.option("--dry-run", is_flag=True, help="Say what it would run and may cost, and start nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before spending.")
def run(home: str | None, sync: bool, as_json: bool, yes: bool, **options: Any) -> None:
    """Run every arm on the same tasks, until a verdict.

    It also stops when the budget or the tasks run out, and the same command then goes on where it was. A known harness
    gets its own command. Any other agent comes after `--`, with {prompt} and the placeholders of `run`.

    The exit status is 0 for a conclusive readout, and 3 for any other.
    """
    from effortgate.gates.replay.planning import ReplayPlan

    lines = ProgressLines(options["budget"])
    result = effortgate.replay_run(**options, approve=partial(_approve, yes), progress=lines.show, sync=sync, home=home)
    lines.close()
    if isinstance(result, ReplayPlan) and not options["dry_run"]:
        raise click.ClickException("Nothing was started. With --yes it starts without asking.")
    if as_json:
        show_json(result)
    elif isinstance(result, ReplayPlan):
        show_plan(result, dry_run=True)
    else:
        show_readout(result)
    if not isinstance(result, ReplayPlan):
        raise SystemExit(EXIT_STATUS["conclusive" if result.state == "conclusive" else "inconclusive"])


def _approve(yes: bool, plan: "ReplayPlan") -> bool:
    with redirect_stdout(sys.stderr):  # standard output is for the result
        show_plan(plan, dry_run=False)
        say()
        try:
            return yes or click.confirm("Start?", err=True)
        except click.Abort:
            say()
            return False
