"""`import`."""

from typing import Any

import click

import effortgate
from effortgate.cli.options import FILE, command, pairs
from effortgate.cli.output import progress, say, show_json, warn
from effortgate.tracking.basics.errors import locate
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.reasons import in_words

SHOWN = 20


@command("import", "effortgate import", "effortgate import results.csv --column reward=tests_ok --harness my-agent")
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]...")
@click.option("--category", help="For sessions that have none.")
@click.option("--harness", help="For table rows that name none.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=NAME",
    callback=pairs,
    help="Read a field from this column. NAME=tag and NAME=ignore work too.",
)
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates such as 01/02/2026.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and store nothing.")
def import_(home: str | None, sync: bool, as_json: bool, **options: Any) -> None:
    """Import transcripts, tables of results and journals.

    With no PATH it reads the usual folders of Claude Code, Codex and gptme. Good records always land; the exit status
    is 1 if a record or a named file was refused.
    """
    with progress() as advance:
        result = effortgate.import_(**options, sync=sync, progress=advance, home=home)
    refused, passed_over = result.skipped[: result.refused], result.skipped[result.refused :]
    for kind, items in (("warning", result.warnings), ("skipped", passed_over), ("error", refused)):
        for item in items[:SHOWN]:
            warn(locate(item.reason, item.path, item.line), kind)
        if len(items) > SHOWN:
            warn(f"and {len(items) - SHOWN:,} more; --json lists them all", kind)
    total = result.new + result.updated + result.unchanged
    if as_json:
        show_json(result)
    elif total or result.waiting:
        counts = f"{result.new:,} new, {result.updated:,} updated, {result.unchanged:,} unchanged"
        counts += f", {result.refused:,} refused" if result.refused else ""
        say(
            f"{'Would import' if options['dry_run'] else 'Imported'} {plural(total, 'session')}: {counts}.",
            lead=True,
        )
        if result.waiting:
            rows = plural(result.waiting, "row waits", "rows wait")
            say(f"{rows} for a session of the same id. To import a row on its own, pass --harness.")
        gaps = dict(result.unusable)
        known = result.usable + gaps.get("undated", 0)
        undated = (
            f" {gaps.pop('undated'):,} of those with both have no end time, so no gate counts them."
            if "undated" in gaps
            else ""
        )
        rest = f" The rest: {in_words(gaps)}." if gaps else ""
        say(f"{known:,} of {total:,} have a known effort and a reward.{rest}{undated}")
    elif not refused:
        say(
            "No session was found"
            + ("." if options["paths"] else " in the usual folders of Claude Code, Codex and gptme.")
        )
    if refused:
        raise SystemExit(1)
