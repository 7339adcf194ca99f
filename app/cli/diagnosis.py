"""`trace` and `doctor`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import command
from effortgate.cli.output import say, show_json, table

if TYPE_CHECKING:
    from effortgate.gates.diagnosis.doctor import Diagnosis, Link


def _state_of(link: "Link") -> str:
    if not link.ok:
        return "BROKEN"
    return "ok" if link.applies else "n/a"


def _show_links(links: Sequence["Link"]) -> None:
    from effortgate.gates.diagnosis.doctor import LINKS

    say()
    for position, link in enumerate(links, 1):
        say(LINKS[link.link], f"{position} {_state_of(link):<7}")
        say(link.reason, " " * 11)
    say()


@command("trace", "effortgate trace 4da8d241")
@click.argument("session")
@click.option("--harness", help="Where several harnesses have this id.")
def trace(home: str | None, as_json: bool, session: str, harness: str | None) -> None:
    """Follow one session from its selection to its experiment."""
    from effortgate.gates.diagnosis.doctor import LINKS

    found = effortgate.trace(session, harness=harness, home=home)
    if as_json:
        show_json(found)
        return
    broken = next((link for link in found.links if not link.ok), None)
    verdict = f'the first broken link is "{LINKS[broken.link]}"' if broken else "all six links hold"
    say(f"Session {found.session_id}: {verdict}.", lead=True)
    _show_links(found.links)
    if found.counters:
        table(
            ["Arm", ">Updates", ">alpha", ">beta"],
            [
                (
                    c.arm,
                    f"{c.updates_before} > {c.updates_after}",
                    f"{c.alpha_before:.2f} > {c.alpha_after:.2f}",
                    f"{c.beta_before:.2f} > {c.beta_after:.2f}",
                )
                for c in found.counters
            ],
        )


@command("doctor", "effortgate doctor")
@click.option("--recent", type=int, default=200, show_default=True, help="How many sessions to look at.")
@click.option("--repair", is_flag=True, help="First mend a damaged ledger or MLflow store, keeping a copy of it.")
def doctor(home: str | None, as_json: bool, recent: int, repair: bool) -> None:
    """Find where sessions stop counting. Exits 1 if anything is broken."""
    found = effortgate.doctor(recent=recent, repair=repair, home=home)
    if as_json:
        show_json(found)
    else:
        if repair:
            for sentence in found.repairs or ["There was no damage to repair."]:
                say(sentence)
            say()
        _show_diagnosis(found)
    raise SystemExit(0 if found.ok else 1)


def _show_diagnosis(found: "Diagnosis") -> None:
    say(found.summary, lead=True)
    if not found.links:  # the home is damaged, and the summary has said how
        say(found.problems[0].fix, "Fix: ")
        return
    _show_links(found.links)
    if fix := next((link.fix for link in found.links if link.fix), None):
        say(fix, "Fix: ")
    for problem in found.problems:
        say(f"{problem.reason}. {problem.fix}", "Also: ")
    for note in found.notes:
        say(f"{note}.", "Note: ")
