"""`sessions` and `export`."""

import sys
from collections import deque
from typing import Any

import click

import effortgate
from effortgate.cli.options import FILE, command, filter_options, tag_option
from effortgate.cli.output import cost, number, say, show_json, table
from effortgate.tracking.basics.wording import plural


@command("sessions", "effortgate sessions --category triage --effort medium")
@click.option("--session-id", metavar="ID", help="Only this session.")
@filter_options
@click.option("--status", help="Only this status.")
@tag_option
@click.option("--deleted", is_flag=True, help="Include those whose run was deleted in MLflow.")
@click.option("--revisions", is_flag=True, help="Each state that the session of --session-id has had.")
@click.option("--limit", type=click.IntRange(1), help="Only the latest N. By default 20, and all with --json.")
def sessions(home: str | None, as_json: bool, revisions: bool, limit: int | None, **filters: Any) -> None:
    """List sessions, in order of ending."""
    from effortgate.api.sessions import Filters, matching, revisions_of
    from effortgate.tracking.ledger.lookup import abbreviated
    from effortgate.tracking.sessions.brief import decode_brief
    from effortgate.workspace.opening import open_workspace

    # The stored JSON is passed on as it is, so that a long history takes no memory.
    with open_workspace(home) as workspace:
        wanted = Filters(**filters)
        found = (
            iter(revisions_of(workspace, wanted))
            if revisions
            else (derived for derived, _ in matching(workspace, wanted))
        )
        if as_json:
            opening = b"[\n"
            for derived in deque(found, limit) if limit else found:
                sys.stdout.buffer.write(opening + derived)
                opening = b",\n"
            sys.stdout.buffer.write(b"[]\n" if opening == b"[\n" else b"\n]\n")
            return
        latest = deque(enumerate(found, 1), limit or 20)
    if not latest:
        say("No session matches. `effortgate import` and `effortgate log` add sessions.")
        return
    total, rows = latest[-1][0], [decode_brief(derived) for _, derived in latest]
    noun = "revision" if revisions else "session"
    say(plural(total, noun) + (f"; the latest {len(rows)}:" if total > len(rows) else ":"), lead=True)
    table(
        ["Session", "Ended", "Category", "Model", "Effort", ">Reward", ">USD"],
        [
            (
                abbreviated(row.session_id),
                row.ended_at and f"{row.ended_at:%Y-%m-%d}",
                row.category,
                row.model,
                row.effort
                and row.effort + ("?" if row.effort_source == "hint" else "!" if row.effort_mismatch else ""),
                "infra" if row.status == "infra_failure" else number(row.reward),
                cost(row.cost_usd),
            )
            for row in rows
        ],
    )
    if any(row.effort_source == "hint" or row.effort_mismatch for row in rows):
        say("? selected but not confirmed; ! not the effort that was asked for")


@command("export", "effortgate export -o sessions.csv", "effortgate export --format jsonl --category triage")
@click.argument("file", type=FILE, required=False)
@click.option("--output", "-o", type=FILE, help="The same as FILE. By default, standard output.")
@click.option(
    "--format", type=click.Choice(["csv", "jsonl", "parquet"]), help="By default the file's suffix, else csv."
)
@filter_options
def export(home: str | None, as_json: bool, file: str | None, output: str | None, **options: Any) -> None:
    """Write sessions as CSV, JSON Lines or Parquet."""
    path = output or file
    if path in (None, "-"):
        if as_json or (options["format"] == "parquet" and sys.stdout.isatty()):
            raise click.UsageError("name a file to write to; `effortgate sessions --json` prints sessions as JSON")
        effortgate.export(sys.stdout.buffer, **options, home=home)
        return
    count = effortgate.export(str(path), **options, home=home)
    if as_json:
        show_json({"path": path, "sessions": count})
    else:
        say(f"Wrote {plural(count, 'session')} to {path}.", lead=True)
