"""`lessons match`, `report`, `review`, `restore` and `suggest`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.options import FILE, command, example
from effortgate.cli.output import number, say, show_json, span, table, warn
from effortgate.reports.escaping import visible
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
    found = effortgate.lessons_match(
        sys.stdin.buffer.read().decode(errors="replace") if text in (None, "-") else str(text), **options, home=home
    )
    if as_json:
        show_json(found)
        return
    withheld = f"; withheld: {', '.join(found.withheld)}" if found.withheld else ""
    warn(f"{len(found.matched)} matched; injected: {', '.join(found.injected) or 'none'}{withheld}", "lessons")
    if found.text:
        click.echo("\n".join("\t".join(map(visible, line.split("\t"))) for line in found.text.split("\n")))


def show_lessons(found: Sequence["LessonReport"]) -> None:
    table(
        ["Lesson", ">n", ">Raw", ">Norm.", ">Effect", ">Interval", "Status"],
        [
            (
                r.lesson,
                r.n,
                number(r.raw_mean),
                number(r.normalized_mean),
                number(r.effect, "+.2f"),
                span(r.low, r.high, "+.2f"),
                r.status,
            )
            for r in found
        ],
    )
    for lesson in found:
        for note in lesson.notes:
            say(f"{lesson.lesson} {note}.", "  - ")


@command("report", "effortgate lessons report", group=lessons)
@folder_option
def report(home: str | None, as_json: bool, folder: str | None) -> None:
    """Show each lesson's effect within categories."""
    found = effortgate.lessons_report(folder=folder, home=home)
    if as_json:
        show_json(found)
    elif found:
        helpful, harmful = (sum(lesson.status == status for lesson in found) for status in ("helpful", "harmful"))
        say(
            f"Of {plural(len(found), 'lesson')}, {plural(helpful, 'seems', 'seem')} helpful and {harmful} harmful.",
            lead=True,
        )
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
    if as_json:
        show_json(found)
    else:
        done = (
            f"Applied {sum(d.applied for d in due)} of {len(due)}."
            if apply
            else f"Proposed: {len(due)}. --apply acts on them."
        )
        say(done if due else "No lesson needs a decision.", lead=True)
        if found:
            table(["Lesson", "Action", "Why"], [(d.lesson, d.action, d.reason) for d in found])
    if apply and not all(decision.applied for decision in due):
        raise SystemExit(1)


@command("restore", "effortgate lessons restore run-tests-first", group=lessons)
@click.argument("name")
@folder_option
def restore(home: str | None, sync: bool, as_json: bool, name: str, folder: str | None) -> None:
    """Undo an archiving or a probation."""
    decision = effortgate.lessons_restore(name, folder=folder, sync=sync, home=home)
    show_json(decision) if as_json else say(f"{decision.lesson} is active again.", lead=True)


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
        table(["Lesson", "Keyword", ">Texts added"], [(s.lesson, s.keyword, f"{s.reach} of {s.texts}") for s in found])
    else:
        say("Nothing to suggest: no lesson that is shown to help has a phrase of its own in texts that it misses.")
