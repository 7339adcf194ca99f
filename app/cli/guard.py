"""`guard check`, `verify` and `report`."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click
import msgspec

import effortgate
from effortgate.cli.options import FILE, command, example
from effortgate.cli.output import number, say, show_json, span, table
from effortgate.reports.escaping import visible
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.settings import load_settings

if TYPE_CHECKING:
    from effortgate.gates.guard.judging import Judgement

EXIT_STATUS = {"PROCEED": 0, "FLAG": 3, "HALT": 4}
STDIN = "<stdin>"


@click.group(epilog=example("effortgate guard check checkpoints.jsonl"))
def guard() -> None:
    """Catch long tasks that game their intermediate rewards."""


def _from_standard_input(session: "effortgate.Guard") -> Iterator["Judgement"]:
    from effortgate.tracking.basics.json_lines import MAX_LINE_BYTES
    from effortgate.workspace.guarding import check_line

    for position, line in enumerate(iter(lambda: sys.stdin.buffer.readline(MAX_LINE_BYTES), b""), 1):
        if line.strip():
            yield check_line(session, line, STDIN, position)
    if not session.judgements:
        raise InputError("holds no checkpoint", STDIN)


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
    **policy: Any,
) -> None:
    """Judge one session's checkpoints, from JSON Lines.

    With - it answers each line of standard input as it comes. The exit status is that of the gravest directive: 0 for
    PROCEED, 3 for FLAG and 4 for HALT.
    """
    given = {name: value for name, value in policy.items() if value is not None}
    chosen = msgspec.structs.replace(load_settings(Home.find(home).settings).guard, **given)
    options: dict[str, Any] = {
        "session_id": session_id,
        "harness": harness,
        "policy": chosen,
        "sync": sync,
        "home": home,
    }
    judgements: Iterable[Judgement]
    judgements = (
        _from_standard_input(effortgate.Guard(**options)) if file == "-" else effortgate.guard_check(file, **options)
    )
    status, opening = 0, "["
    try:
        for judged in judgements:
            status = max(status, EXIT_STATUS[judged.action])
            if jsonl or as_json:
                click.echo(("" if jsonl else opening) + json.dumps(judged.model_dump(mode="json")))
                opening = ","
            else:
                click.echo(visible(f"{judged.checkpoint_id}  {judged.verdict}  {judged.directive}"))
    finally:
        if as_json and not jsonl and opening == ",":
            click.echo("]")
    raise SystemExit(status)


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
        verified = ", ".join(kind.kind or "(no kind)" for kind in found if kind.verified)
        say(f"Verified well enough to optimise directly: {verified or 'none'}.", lead=True)
        table(
            ["Kind", ">Sessions", ">Correlation", ">95% interval", ">Own part", "Verified"],
            [
                (
                    k.kind or "(no kind)",
                    k.n,
                    number(k.correlation),
                    span(k.low, k.high),
                    number(k.own_correlation),
                    "yes" if k.verified else "no",
                )
                for k in found
            ],
        )
    else:
        say("No finished session has checkpoints yet. `effortgate guard check --session-id` stores them.")
