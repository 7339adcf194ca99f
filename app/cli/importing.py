"""`import`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.options import FILE, command, mlflow_experiment_option, table_options
from effortgate.cli.output import progress, say, show_json, warn
from effortgate.cli.spend import SHORT_FORM_GROUPS, show_spend
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import known_harnesses
from effortgate.tracking.sessions.reasons import in_words

if TYPE_CHECKING:
    from effortgate.tracking.basics.notices import Notice
    from effortgate.tracking.importing.batch import ImportResult


NOTICES_SHOWN = 20


@command("import", "effortgate import", "effortgate import results.csv --column reward=tests_ok --harness my-agent")
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]...")
@click.option("--category", help="For sessions that have none. Importing a path again corrects it.")
@click.option("--harness", help="For table rows that name none.")
@table_options
@click.option("--replace", is_flag=True, help="Remove what a table no longer has, and bring back forgotten sessions.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and store nothing.")
def import_(home: str | None, sync: bool, as_json: bool, **options: Any) -> None:
    """Import transcripts, tables of results, journals and MLflow experiments.

    With no PATH it reads the usual folders of every client that it knows. The exit status is 1 if a record or a
    named file was refused. The other records land, unless that would bias their table.
    """
    from effortgate.api.importing import sync_after_import

    with progress() as advance:
        result = effortgate.import_(**options, sync=False, progress=advance, home=home)
    _warn_of(result.warnings, "warning")
    _warn_of(result.skipped[result.refused :], "skipped")
    _warn_of(result.skipped[: result.refused], "error")
    total = result.new + result.updated + result.unchanged
    if as_json:
        show_json(result)
    elif total or result.waiting:
        _say_counts(result, total, "Would import" if options["dry_run"] else "Imported")
        _say_what_is_usable(result, total)
    elif not (result.refused or result.forgotten or result.removed):
        titles = ", ".join(harness.title for harness in known_harnesses() if harness.has_transcripts)
        where = "" if options["paths"] or options["mlflow_experiments"] else f" in the usual folders of {titles}"
        say(f"No session was found{where}.")
    if result.removed and not as_json:
        sessions = plural(result.removed, "session whose row is", "sessions whose rows are")
        say(f"{'Would remove' if options['dry_run'] else 'Removed'} {sessions} gone.")
    if result.forgotten and not as_json:
        sessions = plural(result.forgotten, "forgotten session stays", "forgotten sessions stay")
        say(f"{sessions} out. `effortgate import --replace PATH` brings back those of a file.")
    if not options["dry_run"]:
        if total and not as_json:
            _say_what_was_spent(home)
        if sync:  # last, so that nobody waits for MLflow to see the answer
            with progress() as advance:
                sync_after_import(advance, home)
    if result.refused:
        raise SystemExit(1)


@command("forget", "effortgate forget wrong-results.csv --dry-run", "effortgate forget --session-id 4da8d241")
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]...")
@mlflow_experiment_option
@click.option("--session-id", multiple=True, metavar="ID", help="A session to forget. The start of its id is enough.")
@click.option("--harness", help="Needed only where several harnesses have an id.")
@click.option("--dry-run", is_flag=True, help="Count them, and remove nothing.")
def forget(home: str | None, sync: bool, as_json: bool, **options: Any) -> None:
    """Remove sessions, by id or by the file or MLflow experiment that they came from.

    They leave the home and MLflow, and neither a sync nor a plain import brings them back. No file is changed.
    """
    with progress() as advance:
        result = effortgate.forget(**options, sync=sync, progress=advance, home=home)
    if as_json:
        show_json(result)
    elif result.sessions:
        say(f"{'Would forget' if options['dry_run'] else 'Forgot'} {plural(result.sessions, 'session')}.", lead=True)
    else:
        say("All of that was forgotten already.", lead=True)


def _warn_of(notices: Sequence["Notice"], kind: str) -> None:
    """Print the first few on standard error, each under a word such as `warning`."""
    for notice in notices[:NOTICES_SHOWN]:
        warn(str(notice), kind)
    if len(notices) > NOTICES_SHOWN:
        warn(f"and {len(notices) - NOTICES_SHOWN:,} more; --json lists them all", kind)


def _say_what_was_spent(home: str | None) -> None:
    spent = effortgate.spend(home=home)
    if spent.total_usd or spent.unpriced_models:
        say()
        show_spend(spent, SHORT_FORM_GROUPS)


def _say_counts(result: "ImportResult", total: int, verb: str) -> None:
    counts = f"{result.new:,} new, {result.updated:,} updated, {result.unchanged:,} unchanged"
    if result.refused:
        counts += f", {result.refused:,} refused"
    say(f"{verb} {plural(total, 'session')}: {counts}.", lead=True)
    if result.waiting:
        rows = plural(result.waiting, "row waits", "rows wait")
        say(f"{rows} for a session of the same id. To import a row on its own, pass --harness.")


def _say_what_is_usable(result: "ImportResult", total: int) -> None:
    gaps = dict(result.unusable)
    undated = gaps.pop("undated", 0)
    sentences = [f"{result.usable + undated:,} of {total:,} have a known effort and a reward."]
    if gaps:
        sentences.append(f"The rest: {in_words(gaps)}.")
    if undated:
        sentences.append(f"{undated:,} of those with both have no end time, so no gate counts them.")
    say(" ".join(sentences))
