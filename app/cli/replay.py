"""`replay mine`, `replay run`, and `tune`, which is both."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.experiments import EXIT_STATUS, show_readout
from effortgate.cli.options import (
    FILE,
    command,
    example,
    exit_status,
    experiment_names,
    jobs_options,
    options,
    require_option,
    sandbox_options,
    vary_option,
)
from effortgate.cli.output import progress, show, show_json, to_type, warn
from effortgate.reports.blocks import Block, Code, Headline, Paragraph, Section, visible
from effortgate.tracking.basics.wording import dollars, plural

if TYPE_CHECKING:
    from effortgate.api.replay import MineResult
    from effortgate.gates.replay.planning import ReplayPlan
    from effortgate.gates.verdict.judge import Ruling
    from effortgate.gates.verdict.results import ReplayReadout
    from effortgate.runner.replay.loop import ReplayProgress

_MINE = "effortgate replay mine -o tasks.toml"
_EXAMPLE_LINES = 8
_INTERRUPTED = 130
_QUIET_SECONDS = 20
"""After this long with no task back, money that was spent gets a line too."""
_HALF_BAR = 10
"""Characters on each side of zero. Each stands for a tenth of a point of reward."""
_test_option = click.option(
    "--test", metavar="CMD", help="Runs a task's test files, {tests}. By default the project's own."
)
_limit_options = options(
    click.option("--timeout", type=float, metavar="SECONDS", help="An attempt's time limit. By default 1800."),
    click.option(
        "--cost-limit", type=float, metavar="USD", help="Its cost limit, for a known client: 5, or in a search 20."
    ),
)
_install_option = click.option(
    "--no-install", "install", flag_value=False, default=True, help="Never fetch an old commit's dependencies."
)


@click.group("replay", epilog=example(_MINE))
def replay() -> None:
    """Compare arms on tasks from a repository's own history."""


@command("mine", _MINE, group=replay)
@click.argument("repo", default=".", type=FILE)
@_test_option
@click.option("--setup", metavar="CMD", help="Makes each fresh folder ready, as by installing dependencies.")
@click.option("--copy", multiple=True, metavar="PATH", help="A file or folder that git ignores and the tests need.")
@click.option("--limit", default=200, show_default=True, help="How many such commits to try, the newest first.")
@click.option("--since", metavar="TIME", help="Try only commits from this time on.")
@click.option("--enough", type=int, metavar="N", help="Stop at this many tasks.")
@click.option("--jobs", type=int, metavar="N", help="How many commits are tried at once. By default one for each core.")
@_install_option
@click.option("--fresh", is_flag=True, help="Try again the commits that an earlier run tried.")
@click.option("--hide-tests", is_flag=True, help="Withhold the tests from the agent.")
@click.option("--timeout", default=300.0, show_default=True, metavar="SECONDS", help="For a setup or a test run.")
@sandbox_options
@click.option("--output", "-o", required=True, type=FILE, metavar="FILE", help="The task file to make or add to.")
def mine(home: str | None, as_json: bool, **options: Any) -> None:
    """Turn commits that change both code and tests into tasks.

    A commit, or a merged branch, is kept if its tests fail before it and pass after it, twice each, in a fresh folder.
    Where your dependencies cannot run it, those of its own day are fetched from your package registry. Your checkout
    is only read. After Ctrl-C or a crash, the same command goes on where it was.
    """
    with progress() as advance:
        result = effortgate.replay_mine(**options, progress=advance, home=home)
    _warn_of_tasks(result)
    if as_json:
        show_json(result)
        if result.likely_cause:
            warn(result.likely_cause)
    else:
        show(*_mined(result, options["output"]), *_after_mining(result, options["output"], home), *_rejections(result))
    _exit_if_interrupted(result)


def _exit_if_interrupted(result: "MineResult") -> None:
    if result.interrupted:
        warn("interrupted; the same command goes on from the tasks found so far")
        raise SystemExit(_INTERRUPTED)


def _warn_of_tasks(result: "MineResult") -> None:
    if result.backup:
        warn(f"tasks with other settings were replaced; the earlier file is {result.backup}")
    if result.thin_prompts:
        count = plural(len(result.thin_prompts), "prompt is", "prompts are")
        warn(f"{count} too thin to be fair without the tests; each is marked in the file, for you to rewrite or remove")


def _mined(result: "MineResult", file: str) -> Iterator[Block]:
    tried = result.tasks + sum(result.rejected.values())
    commits = plural(tried, "commit that changes", "commits that change")
    if result.tasks:
        others = f", which holds {result.tasks_in_file:,} in all" if result.tasks_in_file > result.tasks else ""
        yield Headline(f"{plural(result.tasks, 'task')} from {commits} code and tests, in {file}{others}.")
    elif tried:
        yield Headline(f"No task came of {commits} code and tests, so nothing was written.")
    elif not result.interrupted:
        yield Headline("No commit changes both code and tests, so nothing was written.")
        yield Paragraph(
            "Tests are known by their names, such as tests/ or *_test.go. A shallow clone has no history to mine."
        )
    if result.test_chosen_because:
        yield Paragraph(f"The tests run as `{result.test}`, since {result.test_chosen_because}.")
    if result.dated:
        yield Paragraph(f"{plural(result.dated, 'task has', 'tasks have')} the dependencies of the commit's own day.")
    if result.untried and not result.interrupted:
        yield Paragraph(f"{plural(result.untried, 'more commit was', 'more commits were')} not tried.")
    if result.likely_cause:
        yield Section("", [Paragraph(f"Likely cause: {result.likely_cause}")])


def _after_mining(result: "MineResult", file: str, home: str | None) -> Iterator[Block]:
    if result.tasks:
        arms = ("--model", "claude-sonnet-5-6", "--control", "high", "--treatment", "medium", "--budget", "50")
        dry_run = to_type(
            "replay", "run", "try-medium", "--tasks", file, "--harness", "claude-code", *arms, "--dry-run", home=home
        )
        yield Section("", [Paragraph("To see what a replay would run and cost:"), dry_run])


def _rejections(result: "MineResult") -> Iterator[Block]:
    from effortgate.runner.tasks.rejections import REASONS

    for cause in result.causes:
        lines = [f"| {line[:160]}" for line in cause.output.splitlines() if line.strip()][-_EXAMPLE_LINES:]
        why = f"{cause.count:,} rejected, such as {cause.commit[:10]}: {REASONS[cause.reason]}."
        if cause.error:
            lines = [f"| {cause.error}"]
        elif cause.reason == "passes_on_parent":  # the output of tests that pass explains nothing
            lines = []
        yield Section("", [Paragraph(why), Code(lines)])


@command(
    "run",
    "effortgate replay run try-medium --tasks tasks.toml --harness claude-code \\",
    "  --model claude-sonnet-5-6 --control high --treatment medium --budget 50",
    group=replay,
)
@click.argument("name", shell_complete=experiment_names)
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
@click.option("--tasks", type=FILE, required=True, metavar="FILE", help="The task file, as `replay mine` writes it.")
@click.option("--harness", help="Such as claude-code. Required unless it is what varies.")
@click.option("--model", help="Required unless it is what varies.")
@click.option("--control", required=True, help="What runs today. With --vary arm: [HARNESS:]MODEL[@EFFORT].")
@click.option("--treatment", "treatments", multiple=True, required=True, help="What to compare with it.")
@click.option("--budget", type=float, required=True, metavar="USD", help="The total over all runs of this replay.")
@vary_option("effort, model, harness, arm, or a tag's name.")
@click.option("--effort", help="Hold the effort fixed while something else varies.")
@click.option(
    "--overlay", multiple=True, metavar="PATH", help="The arms are git refs, and this file or folder comes from each."
)
@click.option("--category", help="The category of its sessions. By default replay.")
@click.option(
    "--margin", type=float, default=0.10, show_default=True, help="The loss of reward that counts as no worse."
)
@jobs_options
@click.option("--repeats", default="1", show_default=True, metavar="N|auto", help="The most rounds. It may be raised.")
@click.option("--seed", type=int, help="Fix the order of tasks and of arms.")
@_limit_options
@click.option("--retry-wait", type=float, default=5, metavar="SECONDS", help="The first wait for a failing provider.")
@click.option("--score", metavar="CMD", help="In place of each check: a command whose last line is a reward, 0 to 1.")
@sandbox_options
@click.option("--dry-run", is_flag=True, help="Say what it would run and may cost, and start nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before spending.")
@require_option
def run(home: str | None, sync: bool, as_json: bool, yes: bool, require: str | None, **options: Any) -> None:
    """Run every arm on the same tasks, until a verdict.

    It also stops when the budget or the tasks run out, and the same command then goes on where it was. A known harness
    gets its own command. Any other agent comes after `--`, with {prompt} and the placeholders of `run`.

    The exit status is 0 for a conclusive readout, and 3 for any other.
    """
    lines = _ProgressLines(options["budget"])
    result = effortgate.replay_run(**options, approve=partial(_approve, yes), progress=lines.show, sync=sync, home=home)
    lines.close()
    _finish(result, options["dry_run"], as_json, require, partial(show_readout, home))


class _WithAgent(click.Command):
    """Takes all after `--` as the agent's command. Click alone would give its first word to an argument left out."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = args[end + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@command("tune", "effortgate tune --budget 100", cls=_WithAgent)
@click.argument("repo", default=".", type=FILE)
@click.option("--budget", type=float, required=True, metavar="USD", help="The total over all runs of this search.")
@click.option("--name", help="What to call it. By default tune- and the project's folder.")
@click.option("--control", metavar="ARM", help="[HARNESS:]MODEL[@EFFORT]. By default the one that you spend most on.")
@click.option(
    "--treatment",
    "treatments",
    multiple=True,
    metavar="ARM",
    help="What to try. By default its lower efforts, and the next cheaper model.",
)
@_test_option
@click.option("--margin", type=float, help="The loss of reward that counts as no worse. By default 0.10.")
@_limit_options
@jobs_options
@_install_option
@sandbox_options
@click.option("--dry-run", is_flag=True, help="Mine the tasks and show the plan, but start no agent.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before spending.")
@require_option
def tune(home: str | None, sync: bool, as_json: bool, yes: bool, require: str | None, **options: Any) -> None:
    """Find the cheapest model and effort that is good enough here.

    It finds the project's tests, turns past commits into tasks, and proposes arms from your own logs. It shows the plan
    and asks. Then each arm redoes those commits in a sandbox, until a verdict or the budget. Run again, it goes on
    where it stopped. Your checkout is only read. Where your dependencies cannot run an old commit, those of its day
    are fetched from your package registry.

    The exit status is 0 once the search has ended by its rule, and otherwise 3.
    """
    lines = _ProgressLines(options["budget"])
    with ExitStack() as preparing:

        def show_mined(result: "MineResult") -> None:
            preparing.close()
            _warn_of_tasks(result)
            with redirect_stdout(sys.stderr):
                show(*_mined(result, str(result.path)), *_rejections(result))
                click.echo()
            _exit_if_interrupted(result)

        result = effortgate.tune(
            **options,
            approve=partial(_approve, yes),
            preparing=preparing.enter_context(progress()),
            mined=show_mined,
            progress=lines.show,
            sync=sync,
            home=home,
        )
    lines.close()
    _finish(result, options["dry_run"], as_json, require, partial(_show_answer, home))


def _show_answer(home: str | None, readout: "ReplayReadout") -> None:
    from effortgate.reports.result import answer_blocks

    show(*answer_blocks(readout, home))


def _finish(
    result: "ReplayReadout | ReplayPlan",
    dry_run: bool,
    as_json: bool,
    require: str | None,
    show_result: Callable[["ReplayReadout"], None],
) -> None:
    from effortgate.gates.replay.planning import ReplayPlan
    from effortgate.reports.plan import plan_blocks

    if isinstance(result, ReplayPlan) and not dry_run:
        raise click.ClickException("Nothing was started. With --yes it starts without asking.")
    if as_json:
        show_json(result)
    elif isinstance(result, ReplayPlan):
        show(*plan_blocks(result, dry_run=True))
    else:
        show_result(result)
    if isinstance(result, ReplayPlan):
        raise SystemExit(exit_status([], require, 0))
    usual = EXIT_STATUS["conclusive" if result.state == "conclusive" else "inconclusive"]
    raise SystemExit(exit_status([result], require, usual))


def _approve(yes: bool, plan: "ReplayPlan") -> bool:
    from effortgate.reports.plan import plan_blocks

    with redirect_stdout(sys.stderr):  # standard output is for the result
        show(*plan_blocks(plan, dry_run=False))
        click.echo()
        try:
            return yes or click.confirm("Start?", err=True)
        except click.Abort:
            click.echo()
            return False


class _ProgressLines:
    """A line on standard error for each task that comes back, so that the interval is seen closing in."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._tasks_shown: dict[str, int] = {}
        self._spent_shown = 0.0
        self._shown_at = time.monotonic()

    def show(self, progress: "ReplayProgress") -> None:
        name_width = max(len(ruling.treatment) for ruling in progress.rulings)
        money_is_due = progress.spent_usd != self._spent_shown and time.monotonic() > self._shown_at + _QUIET_SECONDS
        furthest = max(progress.rulings, key=lambda ruling: (not ruling.is_decided, len(ruling.evidence.pairs)))
        for ruling in progress.rulings:
            n_tasks = len(ruling.evidence.pairs)
            if n_tasks == self._tasks_shown.get(ruling.treatment) and not (money_is_due and ruling is furthest):
                continue
            self._spent_shown, self._shown_at = progress.spent_usd, time.monotonic()
            self._tasks_shown[ruling.treatment] = n_tasks
            total = str(progress.total_tasks)
            rounds, in_round = divmod(n_tasks - 1, progress.total_tasks) if n_tasks else (0, -1)
            again = f" of round {rounds + 1}" if rounds else ""
            money = f"{dollars(progress.spent_usd):>7} of {dollars(self._budget)}"
            line = (
                f"{in_round + 1:>{len(total)}}/{total} tasks{again} {money}  "
                f"{ruling.treatment:<{name_width}} {_interval(ruling)}"
            )
            click.echo(visible(line), err=True)

    def close(self) -> None:
        if self._tasks_shown:
            click.echo(err=True)


def _interval(ruling: "Ruling") -> str:
    """The difference in reward, and a picture of it from −1 to +1."""
    low, high = ruling.interval[1:] if ruling.interval else (-1.0, 1.0)
    inside = range(round(low * _HALF_BAR), round(high * _HALF_BAR) + 1)
    bar = "".join("|" if step == 0 else "=" if step in inside else " " for step in range(-_HALF_BAR, _HALF_BAR + 1))
    verdict = f" {ruling.verdict.replace('_', ' ')}" if ruling.is_decided else ""
    return f"{low:+.2f} [{bar}] {high:+.2f}{verdict}"
