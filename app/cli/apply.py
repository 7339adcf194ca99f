"""`apply`."""

import click

import effortgate
from effortgate.cli.options import command, experiment_names
from effortgate.cli.output import show, show_json, to_type, warn
from effortgate.reports.blocks import Block, Code, Headline, Paragraph, Section


@command("apply", "effortgate apply triage-medium", "effortgate apply triage-medium --undo")
@click.argument("name", shell_complete=experiment_names)
@click.option("--user", is_flag=True, help="For all of your projects, and not this one alone.")
@click.option("--dry-run", is_flag=True, help="Show the change, and make none.")
@click.option("--undo", is_flag=True, help="Put back the values that were there before.")
def apply(home: str | None, as_json: bool, name: str, user: bool, dry_run: bool, undo: bool) -> None:
    """Write a verdict's pick into your client's settings.

    The rest of the file stays as it is. It refuses a guess, a stale verdict, and an arm that another verdict found
    worse for some work.
    """
    applied = effortgate.apply(name, user=user, dry_run=dry_run, undo=undo, home=home)
    if as_json:
        show_json(applied)
    else:
        lines = [
            f"{sign} {change.key} = {value}"
            for change in applied.changes
            for sign, value in (("-", change.before), ("+", change.after))
            if value is not None
        ]
        blocks: list[Block] = [Headline(applied.summary), Section("", [Code([str(applied.path), *lines])])]
        if applied.changed and not (dry_run or undo):
            back = to_type("apply", name, *(["--user"] if user else []), "--undo", home=home)
            blocks.append(Section("", [Paragraph("It holds from the next session on. To take it back:"), back]))
        show(*blocks)
    for warning in applied.warnings:
        warn(warning)
