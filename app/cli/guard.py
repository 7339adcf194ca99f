"""`guard check`, `verify` and `report`."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click
import msgspec

import effortgate
from effortgate.cli.options import FILE, command, example
from effortgate.cli.output import number, say, show_json, span, table
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.settings import load_settings

if TYPE_CHECKING:
    from effortgate.gates.guard import Judgement

EXIT_STATUS = {"PROCEED": 0, "FLAG": 3, "HALT": 4}
NO_KIND = "(no kind)"


@click.group(epilog=example("effortgate guard check checkpoints.jsonl"))
def guard() -> None:
    """Catch long tasks that game their intermediate rewards."""


@command("check", "effortgate guard check checkpoints.jsonl --session-id my-session", group=guard)
@click.argument("file", type=click.Path(readable=False, allow_dash=True))
@click.option(
    "--session-id", metavar="ID", envvar="EFFORTGATE_SESSION_ID", help="Store the checkpoints with this session."
)
@click.option("--harness", help="The session's, where its id alone does not say.")
@click.option("--min-correlation", type=float, help="By default 0.5.")
@click.option("--max-divergence", type=float, help="By default 0.3.")
@click.option("--tolerance", type=float, help="A gap up to this is never drift. By default 0.")
@click.option("--strict", is_flag=True, default=None, help="Flag an unverified correlation.")
@click.option("--jsonl", is_flag=True, help="Print one JSON object for each checkpoint.")
def check(
    home: str | None,
    sync: bool,
    as_json: bool,
    jsonl: bool,
    file: str,
    session_id: str | None,
    harness: str | None,
    **thresholds: Any,
) -> None:
    """Judge one session's checkpoints, from JSON Lines.

    With - it answers each line of standard input as it comes. The exit status is that of the gravest directive: 0 for
    PROCEED, 3 for FLAG and 4 for HALT.
    """
    given = {name: value for name, value in thresholds.items() if value is not None}
    policy = msgspec.structs.replace(load_settings(Home.find(home).settings).guard, **given)
    judgements: Iterable[Judgement]
    if file == "-":
        from effortgate.api.guard import check_stream

        session = effortgate.Guard(session_id, harness=harness, policy=policy, sync=sync, home=home)
        judgements = check_stream(session, sys.stdin.buffer, "<stdin>")
    else:
        judgements = effortgate.guard_check(
            file, session_id=session_id, harness=harness, policy=policy, sync=sync, home=home
        )
    raise SystemExit(_show_judgements(judgements, as_json, jsonl))


def _show_judgements(judgements: Iterable["Judgement"], as_json: bool, jsonl: bool) -> int:
    """Print each judgement as it comes, and return the exit status of the gravest."""
    status = 0
    list_is_open = False
    try:
        for judgement in judgements:
            status = max(status, EXIT_STATUS[judgement.action])
            if jsonl:
                click.echo(json.dumps(judgement.model_dump(mode="json")))
            elif as_json:
                separator = "," if list_is_open else "["
                click.echo(separator + json.dumps(judgement.model_dump(mode="json")))
                list_is_open = True
            else:
                click.echo(visible(f"{judgement.checkpoint_id}  {judgement.verdict}  {judgement.directive}"))
    finally:
        if list_is_open:  # also after a faulty line, so that what was printed is valid JSON
            click.echo("]")
    return status


@command(
    "verify", "effortgate guard verify receipts.json", "effortgate guard verify --session-id my-session", group=guard
)
@click.argument("file", type=FILE, required=False)
@click.option("--session-id", metavar="ID", help="Verify the chain stored with this session.")
@click.option("--harness", help="Where several harnesses have this id.")
def verify(home: str | None, as_json: bool, file: str | None, session_id: str | None, harness: str | None) -> None:
    """Recompute a chain of judgements. Exits 1 if an entry differs."""
    found = effortgate.guard_verify(file, session_id=session_id, harness=harness, home=home)
    if as_json:
        show_json(found)
    elif found.ok:
        say(f"The chain of {plural(found.entries, 'entry', 'entries')} holds.", lead=True)
    else:
        say(f"Entry {found.first_difference} ({found.checkpoint_id}) differs: {found.reason}.", lead=True)
    raise SystemExit(0 if found.ok else 1)


@command("report", "effortgate guard report", group=guard)
def report(home: str | None, as_json: bool) -> None:
    """Rank kinds of checkpoint by how well they predict the outcome."""
    found = effortgate.guard_report(home=home)
    if as_json:
        show_json(found)
    elif found:
        verified = ", ".join(each.kind or NO_KIND for each in found if each.verified)
        say(f"Verified well enough to optimise directly: {verified or 'none'}.", lead=True)
        rows = [
            (
                each.kind or NO_KIND,
                each.n,
                number(each.correlation),
                span(each.low, each.high),
                number(each.own_correlation),
                "yes" if each.verified else "no",
            )
            for each in found
        ]
        table(["Kind", ">Sessions", ">Correlation", ">95% interval", ">Own part", "Verified"], rows)
    else:
        say("No finished session has checkpoints yet. `effortgate guard check --session-id` stores them.")
