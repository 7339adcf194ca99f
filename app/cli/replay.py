"""`replay`, and `replay mine`."""

from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.options import FILE, command, example
from effortgate.cli.output import progress, say, show_json, suggest, warn
from effortgate.cli.replay_run import run
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.wording import plural

if TYPE_CHECKING:
    from effortgate.api.replay_mine import MineResult

_MINE = "effortgate replay mine --test 'pytest {tests}' -o tasks.toml"
_EXAMPLE_LINES = 8
_INTERRUPTED = 130


@click.group("replay", epilog=example(_MINE))
def replay() -> None:
    """Compare arms on tasks from a repository's own history."""


replay.add_command(run)


@command("mine", _MINE, group=replay)
@click.argument("repo", default=".", type=FILE)
@click.option("--test", required=True, metavar="CMD", help="Runs tests. {tests} stands for a task's test files.")
@click.option("--setup", metavar="CMD", help="Makes each fresh folder ready, as by installing dependencies.")
@click.option("--copy", multiple=True, metavar="PATH", help="A file or folder that git ignores and the tests need.")
@click.option("--limit", default=200, show_default=True, help="How many such commits to try, the newest first.")
@click.option("--hide-tests", is_flag=True, help="Withhold the tests from the agent.")
@click.option("--timeout", default=300.0, show_default=True, metavar="SECONDS", help="For a setup or a test run.")
@click.option("--output", "-o", required=True, type=FILE, metavar="FILE", help="The task file to make or add to.")
def mine(home: str | None, as_json: bool, **options: Any) -> None:
    """Turn commits that change both code and tests into tasks.

    A commit is kept if its tests fail on its parent and pass on it, twice each, in a fresh folder. Your checkout is
    only read. After Ctrl-C the tasks found so far are saved.
    """
    with progress() as advance:
        result = effortgate.replay_mine(**options, progress=advance, home=home)
    if result.backup:
        warn(f"tasks with other settings were replaced; the earlier file is {result.backup}")
    if result.thin_prompts:
        count = plural(len(result.thin_prompts), "prompt is", "prompts are")
        warn(f"{count} too thin to be fair without the tests; each is marked in the file, for you to rewrite or remove")
    if as_json:
        show_json(result)
        if result.likely_cause:
            warn(result.likely_cause)
    else:
        _show(result, options["output"], home)
    if result.interrupted:
        warn("interrupted; the same command goes on from the tasks found so far")
        raise SystemExit(_INTERRUPTED)


def _show(result: "MineResult", file: str, home: str | None) -> None:
    tried = result.tasks + sum(result.rejected.values())
    commits = plural(tried, "commit that changes", "commits that change")
    if result.tasks:
        others = f", which holds {result.tasks_in_file:,} in all" if result.tasks_in_file > result.tasks else ""
        say(f"{plural(result.tasks, 'task')} from {commits} code and tests, in {file}{others}.", lead=True)
    elif tried:
        say(f"No task came of {commits} code and tests, so nothing was written.", lead=True)
    elif not result.interrupted:
        say("No commit changes both code and tests, so nothing was written.", lead=True)
        say("Tests are known by their names, such as tests/ or *_test.go. A shallow clone has no history to mine.")
    _show_rejections(result)
    if result.likely_cause:
        say()
        say(f"Likely cause: {result.likely_cause}")
    if result.tasks:
        say()
        say("To see what a replay would run and cost:")
        arms = ("--model", "claude-sonnet-5-6", "--control", "high", "--treatment", "medium", "--budget", "50")
        suggest(
            "replay", "run", "try-medium", "--tasks", file, "--harness", "claude-code", *arms, "--dry-run", home=home
        )


def _show_rejections(result: "MineResult") -> None:
    from effortgate.runner.tasks.rejections import REASONS

    for reason, count in result.rejected.items():
        shown = result.examples[reason]
        say()
        say(f"{count:,} rejected, such as {shown['commit'][:10]}: {REASONS[reason]}.")
        for line in [line for line in shown["output"].splitlines() if line.strip()][-_EXAMPLE_LINES:]:
            click.echo(f"  | {visible(line)[:160]}")
