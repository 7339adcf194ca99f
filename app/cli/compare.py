"""`compare`."""

from typing import Any

import click

import effortgate
from effortgate.cli.experiments import EXIT_STATUS
from effortgate.cli.options import FILE, command, exit_status, require_option, table_options, vary_option
from effortgate.cli.output import show, show_json
from effortgate.reports.blocks import Paragraph, Section
from effortgate.tracking.basics.rewards import REWARD_SOURCES


@command("compare", "effortgate compare results.csv", "effortgate compare results.csv --vary arm -o report.html")
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]...")
@click.option("--control", help="The arm to beat. By default the highest effort, or else the arm that costs most.")
@click.option("--treatment", "treatments", multiple=True, help="An arm to set against it. By default all others.")
@vary_option("effort, model, harness, arm for all three, or a tag's or column's name.")
@click.option("--harness", help="Only this harness. Table rows that name none are taken to be its.")
@click.option("--model", "models", multiple=True, help="Only this model. May be repeated.")
@click.option("--effort", help="Only this effort, where something else varies.")
@click.option("--category", "categories", multiple=True, help="Only this category. May be repeated.")
@click.option("--margin", default=0.10, show_default=True, help="The loss of reward that still counts as no worse.")
@click.option("--reward-source", type=click.Choice(REWARD_SOURCES), help="Use only this kind of reward.")
@table_options
@click.option("--output", "-o", type=FILE, help="Write the report: HTML, or Markdown for .md. - prints Markdown.")
@require_option
def compare(
    home: str | None, as_json: bool, paths: tuple[str, ...], output: str | None, require: str | None, **arguments: Any
) -> None:
    """Compare arms by task, in one look at finished results.

    It reads tables, transcripts, Harbor job folders and MLflow experiments, and stores nothing. With none of these it
    uses the home's sessions.
    The exit status is 0 if every comparison has a verdict, and 3 if not.
    """
    from effortgate.reports.result import result_page

    to_terminal = output == "-"
    if to_terminal and as_json:
        raise click.UsageError("--json and -o - both want standard output.")
    comparison = effortgate.compare(paths or None, **arguments, output=None if to_terminal else output, home=home)
    if as_json:
        show_json(comparison)
    elif to_terminal:
        click.echo(comparison.to_markdown(), nl=False)
    else:
        show(*result_page(comparison).blocks, Section("", [Paragraph(f"Wrote {output}")] if output else []))
    raise SystemExit(exit_status([comparison], require, EXIT_STATUS[comparison.state]))
