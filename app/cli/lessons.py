"""`lessons match`, `report`, `review`, `restore` and `suggest`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.options import FILE, command, example
from effortgate.cli.output import number, say, show_json, span, table, warn
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.wording import plural

if TYPE_CHECKING:
    from effortgate.gates.lessons.effects import LessonReport

folder_option = click.option("--folder", type=FILE, metavar="DIR", help="The lesson files. By default lessons.folder.")


@click.group(epilog=example("effortgate lessons report"))
def lessons() -> None:
    """Inject lessons, and learn which of them help."""


@command("match", "effortgate lessons match 'Fix the flaky test and commit' --session-id my-session", group=lessons)
@click.argument("text", required=False)
@folder_option
@click.option("--limit", type=int, help="Inject at most this many. By default lessons.limit.")
@click.option("--assignment", metavar="ID", help="Tie the draw to the session of this assignment.")
@click.option("--session-id", metavar="ID", help="Tie the draw to this session.")
@click.option("--seed", type=int, help="Make the draw repeatable.")
def match(home: str | None, as_json: bool, text: str | None, **options: Any) -> None:
    """Print the lessons to inject for a task.

    Without TEXT, or with -, the task is read from standard input.
    """
    if text is None or text == "-":
        text = sys.stdin.buffer.read().decode(errors="replace")
    found = effortgate.lessons_match(text, **options, home=home)
    if as_json:
        show_json(found)
        return
    summary = f"{len(found.matched)} matched; injected: {', '.join(found.injected) or 'none'}"
    if found.withheld:
        summary += f"; withheld: {', '.join(found.withheld)}"
    warn(summary, "lessons")
    if found.text:
        for line in found.text.split("\n"):
            click.echo(_visible_but_for_tabs(line))


def _visible_but_for_tabs(line: str) -> str:
    return "\t".join(visible(part) for part in line.split("\t"))


def show_lessons(reports: Sequence["LessonReport"]) -> None:
    """Print the lessons' effects as a table, with their notes under it."""
    rows = [
        (
            found.lesson,
            found.n,
            number(found.raw_mean),
            number(found.normalized_mean),
            number(found.effect, "+.2f"),
            span(found.low, found.high, "+.2f"),
            found.status,
        )
        for found in reports
    ]
    table(["Lesson", ">n", ">Raw", ">Norm.", ">Effect", ">Interval", "Status"], rows)
    for found in reports:
        for note in found.notes:
            say(f"{found.lesson} {note}.", "  - ")


@command("report", "effortgate lessons report", group=lessons)
@folder_option
def report(home: str | None, as_json: bool, folder: str | None) -> None:
    """Show each lesson's effect within categories."""
    found = effortgate.lessons_report(folder=folder, home=home)
    if as_json:
        show_json(found)
    elif found:
        helpful = sum(lesson.status == "helpful" for lesson in found)
        harmful = sum(lesson.status == "harmful" for lesson in found)
        seem = plural(helpful, "seems", "seem")
        say(f"Of {plural(len(found), 'lesson')}, {seem} helpful and {harmful} harmful.", lead=True)
        show_lessons(found)
        say("These are observations. `effortgate lessons review` puts the suspects to a randomised trial.")
    else:
        say("No session has a lesson yet. `run --task`, `lessons match` and `log --lesson` record them.")


@command("review", "effortgate lessons review --apply", group=lessons)
@folder_option
@click.option("--apply", is_flag=True, help="Act, instead of only proposing.")
def review(home: str | None, sync: bool, as_json: bool, folder: str | None, apply: bool) -> None:
    """Put suspects on probation, and archive those shown to harm."""
    found = effortgate.lessons_review(apply=apply, folder=folder, sync=sync, home=home)
    due = [decision for decision in found if decision.action != "wait"]
    applied = sum(decision.applied for decision in due)
    if as_json:
        show_json(found)
    else:
        if not due:
            say("No lesson needs a decision.", lead=True)
        elif apply:
            say(f"Applied {applied} of {len(due)}.", lead=True)
        else:
            say(f"Proposed: {len(due)}. --apply acts on them.", lead=True)
        if found:
            rows = [(decision.lesson, decision.action, decision.reason) for decision in found]
            table(["Lesson", "Action", "Why"], rows)
    if apply and applied < len(due):
        raise SystemExit(1)


@command("restore", "effortgate lessons restore run-tests-first", group=lessons)
@click.argument("name")
@folder_option
def restore(home: str | None, sync: bool, as_json: bool, name: str, folder: str | None) -> None:
    """Undo an archiving or a probation."""
    decision = effortgate.lessons_restore(name, folder=folder, sync=sync, home=home)
    if as_json:
        show_json(decision)
    else:
        say(f"{decision.lesson} is active again.", lead=True)


@command("suggest", "effortgate lessons suggest journals/ --apply", group=lessons)
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]...")
@click.option("--text", "texts", multiple=True, help="A task's text, beside or instead of files.")
@folder_option
@click.option("--apply", is_flag=True, help="Write the keywords to the lesson files.")
def suggest(home: str | None, as_json: bool, **options: Any) -> None:
    """Propose keywords that widen the reach of helpful lessons."""
    found = effortgate.lessons_suggest(**options, home=home)
    if as_json:
        show_json(found)
    elif found:
        say("Added these keywords." if options["apply"] else "Proposed keywords. --apply writes them.", lead=True)
        rows = [(each.lesson, each.keyword, f"{each.reach} of {each.texts}") for each in found]
        table(["Lesson", "Keyword", ">Texts added"], rows)
    else:
        say("Nothing to suggest: no lesson that is shown to help has a phrase of its own in texts that it misses.")
