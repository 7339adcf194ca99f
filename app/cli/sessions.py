"""`sessions` and `export`."""

import sys
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.options import FILE, command, filter_options, pairs
from effortgate.cli.output import cost, number, say, show_json, table
from effortgate.tracking.basics.wording import plural

if TYPE_CHECKING:
    from effortgate.tracking.sessions.brief import SessionBrief

SHOWN = 20


@command("sessions", "effortgate sessions --category triage --effort medium")
@click.option("--session-id", metavar="ID", help="Only this session.")
@filter_options
@click.option("--status", help="Only this status.")
@click.option("--tag", "tags", multiple=True, metavar="K=V", callback=pairs, help="Only those with this tag.")
@click.option("--deleted", is_flag=True, help="Include those whose run was deleted in MLflow.")
@click.option("--revisions", is_flag=True, help="Each state that the session of --session-id has had.")
@click.option("--limit", type=click.IntRange(1), help="Only the latest N. By default 20, and all with --json.")
def sessions(home: str | None, as_json: bool, revisions: bool, limit: int | None, **filters: Any) -> None:
    """List sessions, in order of ending."""
    from effortgate.api.sessions import Filters, listing

    with listing(Filters(**filters), revisions, home) as found:
        if as_json:
            _print_json(deque(found, limit) if limit else found)
        else:
            _print_latest(found, limit or SHOWN, "revision" if revisions else "session")


def _print_json(found: Iterable[bytes]) -> None:
    """The stored JSON is passed on as it is, so that a long history takes no memory."""
    is_first = True
    for derived in found:
        sys.stdout.buffer.write((b"[\n" if is_first else b",\n") + derived)
        is_first = False
    sys.stdout.buffer.write(b"[]\n" if is_first else b"\n]\n")


def _print_latest(found: Iterable[bytes], limit: int, noun: str) -> None:
    from effortgate.tracking.ledger.intake import abbreviated
    from effortgate.tracking.sessions.brief import decode_brief

    numbered = deque(enumerate(found, 1), limit)
    if not numbered:
        say("No session matches. `effortgate import` and `effortgate log` add sessions.")
        return
    total, _ = numbered[-1]
    latest = [decode_brief(derived) for _, derived in numbered]
    say(plural(total, noun) + (f"; the latest {len(latest)}:" if total > len(latest) else ":"), lead=True)
    table(
        ["Session", "Ended", "Category", "Model", "Effort", ">Reward", ">USD"],
        [
            (
                abbreviated(session.session_id),
                f"{session.ended_at:%Y-%m-%d}" if session.ended_at else None,
                session.category,
                session.model,
                _marked_effort(session),
                "infra" if session.status == "infra_failure" else number(session.reward),
                cost(session.cost_usd),
            )
            for session in latest
        ],
    )
    if any(session.effort_source == "hint" or session.effort_mismatch for session in latest):
        say("? selected but not confirmed; ! not the effort that was asked for")


def _marked_effort(session: "SessionBrief") -> str | None:
    if session.effort and session.effort_source == "hint":
        return f"{session.effort}?"
    if session.effort and session.effort_mismatch:
        return f"{session.effort}!"
    return session.effort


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
