"""`grade`, `regrade` and `audit`."""

import json
import math
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import FILE, command
from effortgate.cli.output import number, say, show_json, table, warn
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.wording import plural

if TYPE_CHECKING:
    from effortgate.gates.grader.audit import AuditGroup
    from effortgate.gates.grader.survey import Spread

BAR_WIDTH = 30
MAX_NOTICES = 5


@command("grade", "effortgate grade journal.md --blocked-rate 0.25", "effortgate grade journals/")
@click.argument("journal", nargs=-1, required=True, type=FILE, metavar="PATH...")
@click.option("--blocked-rate", type=float, help="From 0 to 1. By default the front matter's blocked_rate.")
def grade(home: str | None, as_json: bool, journal: tuple[str, ...], blocked_rate: float | None) -> None:
    """Grade a journal line by line, or try the grader on many.

    With a folder or several paths it shows the share graded, the spread of the grades, and the headings that it does
    not know. Nothing is stored.
    """
    found: effortgate.Grade | effortgate.GradeSurvey
    found = effortgate.grade(journal if len(journal) > 1 else journal[0], blocked_rate=blocked_rate, home=home)
    if as_json:
        show_json(found)
    elif isinstance(found, effortgate.GradeSurvey):
        _show_survey(found)
    elif found.grade is None:
        say(f"Ungraded: {found.reason}.", lead=True)
    else:
        is_clamped = abs(sum(step.amount for step in found.steps) - found.grade) > 1e-6
        remark = ", clamped to [0, 1]" if is_clamped else ""
        say(f"Grade {found.grade:g}{remark}, by rubric {found.rubric}.", lead=True)
        rows = [(step.line, f"{step.amount:+.3f}", _shortened(step.why)) for step in found.steps]
        table([">Line", ">Amount", "For"], rows)


def _show_survey(found: "effortgate.GradeSurvey") -> None:
    for notice in found.notices[:MAX_NOTICES]:
        warn(notice)
    unread = f" {len(found.notices):,} more could not be read." if found.notices else ""
    say(
        f"Graded {found.graded:,} of {plural(found.journals, 'journal')} ({found.share_graded:.0%}).{unread}", lead=True
    )
    if found.spread:
        _show_spread(found.spread)
    if found.unknown_headings:
        say()
        say("Journals without deliverables have items under these unknown headings:")
        rows = [
            (_shortened(each.heading), f"{each.journals:,}", "yes" if each.suggested else "no")
            for each in found.unknown_headings
        ]
        table(["Heading", ">Journals", "Suggested"], rows)
    say()
    if found.suggested_work_headings:
        say(
            f"The suggested headings name work done. This line under [grading] in the settings would grade "
            f"{found.graded_with_suggestions:,} ({found.graded_with_suggestions / found.journals:.0%}):"
        )
        click.echo("  work_headings = " + visible(json.dumps(found.suggested_work_headings, ensure_ascii=False)))
    say("A grade counts what the agent reported. `effortgate grade FILE` explains one.")


def _show_spread(spread: "Spread") -> None:
    say(
        f"The grades run from {spread.lowest:.2f} to {spread.highest:.2f}, and the middle half from "
        f"{spread.lower_quartile:.2f} to {spread.upper_quartile:.2f}. The median is {spread.median:.2f}, and the mean "
        f"{spread.mean:.2f}."
    )
    say()
    most = max(spread.by_tenth.values())
    rows = [(tenth, f"{n:,}", "#" * math.ceil(BAR_WIDTH * n / most)) for tenth, n in spread.by_tenth.items()]
    table([">From", ">Journals", ""], rows)


def _shortened(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[:width] + "…"


@command("regrade", "effortgate regrade --dry-run")
@click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
def regrade(home: str | None, sync: bool, as_json: bool, dry_run: bool) -> None:
    """Apply today's rubric to every journal."""
    found = effortgate.regrade(dry_run=dry_run, sync=sync, home=home)
    if as_json:
        show_json(found)
        return
    say(f"{found.changed:,} of {found.journals:,} grades {'would change' if dry_run else 'changed'}.", lead=True)
    if found.vanished:
        say(f"The grade is kept for {plural(found.vanished, 'journal')} now gone or overwritten.")
    if found.categories:
        say()
        rows = [
            (
                change.category,
                change.graded_before,
                number(change.mean_before),
                change.graded_after,
                number(change.mean_after),
            )
            for change in found.categories
        ]
        table(["Category", ">Graded before", ">Mean", ">Graded after", ">Mean"], rows)
    if found.moved_most:
        say()
        moved = [
            (change.session_id, change.category, number(change.before), number(change.after))
            for change in found.moved_most
        ]
        table(["Moved most", "Category", ">Before", ">After"], moved)
    for readout in found.readouts:
        say()
        say(f"The readout of {readout.experiment} {'would change' if dry_run else 'changed'}.")
        say(readout.before, "  before  ")
        say(readout.after, "  after   ")


@command("audit", "effortgate audit")
def audit(home: str | None, as_json: bool) -> None:
    """Look for signs that the grader misreads journals."""
    found = effortgate.audit(home=home)
    if as_json:
        show_json(found)
        return
    if not found.journals:
        say("No session has a journal yet, so there is no grade to audit.")
        return
    from effortgate.gates.grader.audit import MIN_JOURNALS

    if found.findings:
        opinion = "may be wrong"
    elif any(group.n >= MIN_JOURNALS for group in found.groups):
        opinion = "seems sound"
    else:
        opinion = "cannot be judged yet"
    say(f"Over {plural(found.journals, 'journal')}, the grader {opinion}.", lead=True)
    for finding in found.findings:
        say(finding, "  - ")
    for by in ("category", "harness", "arm"):
        say()
        headers = [by.capitalize(), ">n", ">Mean", ">Ungr.", ">Empty", ">Floor", ">Ceil.", ">Stray", ">r"]
        table(headers, [_audit_row(group) for group in found.groups if group.by == by])
    say()
    say(
        "Shares of journals: ungraded; with an empty work section; at the floor or ceiling; with stray penalties, from "
        "outside an Assessment. r is the grade's correlation with checks and explicit rewards."
    )


def _audit_row(group: "AuditGroup") -> list[object]:
    shares = (
        group.ungraded,
        group.no_deliverables,
        group.at_floor,
        group.at_ceiling,
        group.penalised_outside_assessment,
    )
    percentages = [f"{share:.0%}" for share in shares]
    return [group.name, group.n, number(group.mean_grade), *percentages, number(group.tracking.value)]
