"""`log` and `rate`."""

from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.options import FILE, command, tag_option
from effortgate.cli.output import say, show_json, warn
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import dollars, plural

if TYPE_CHECKING:
    from effortgate.tracking.harnesses.excerpt import Excerpt
    from effortgate.tracking.sessions.session import Session


WALKED_THROUGH = 20


@command(
    "log",
    "effortgate log --harness codex --model gpt-5.5 --effort low --reward 0.8",
    "effortgate log --session-id 4da8d241-8fbc-490f-bab0-01b391668ade --reward 1",
)
@click.option("--transcript", type=FILE, help="The session's transcript. It beats --model and --effort.")
@click.option("--session-id", metavar="ID", help="Logging an id again adds to the same session.")
@click.option("--harness", help="Such as claude-code, codex or gptme.")
@click.option("--model", help="The model that ran.")
@click.option("--effort", help="The effort that really ran.")
@click.option("--selected-effort", help="The effort that was asked for.")
@click.option("--category", help="The kind of work.")
@click.option("--reward", type=float, help="From 0 to 1.")
@click.option("--journal", type=FILE, help="A journal to grade.")
@click.option("--blocked-rate", type=float, help="From 0 to 1, for the journal's grade.")
@click.option("--cost", type=float, metavar="USD", help="It overrides the transcript's cost.")
@click.option("--status", help="completed, interrupted, timeout or infra_failure.")
@click.option("--started-at", metavar="TIME", help="ISO 8601; UTC unless it has an offset.")
@click.option("--ended-at", metavar="TIME", help="By default the transcript's end, else now.")
@tag_option
@click.option("--lesson", "lessons", multiple=True, help="A lesson that was injected.")
@click.option("--assignment", metavar="ID", help="From `effortgate select`.")
def log(home: str | None, sync: bool, as_json: bool, **facts: Any) -> None:
    """Record a session, or add to one."""
    session = effortgate.log(**facts, sync=sync, home=home)
    caveats(session)
    if as_json:
        show_json(session)
    else:
        say(describe(session), lead=True)


def describe(session: "Session") -> str:
    """The sentence that says what was logged."""
    if session.harness is None:
        return f"No session has the id {session.session_id} yet, so this waits for one. To make one, give --harness."
    source = " (only a hint)" if session.effort_source == "hint" else ""
    parts = [
        f"{session.model or 'unknown model'} at {session.effort or 'unknown'} effort{source}",
        session.category,
        "no reward" if session.reward is None else f"reward {session.reward:g}",
        _cost_in_words(session.cost_usd),
    ]
    if session.status != "completed":
        parts.append(session.status.replace("_", " "))
    return f"Logged {session.harness} session {session.session_id}: {', '.join(parts)}."


def _cost_in_words(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4g}" if cost < 1 else f"${cost:,.2f}"


def caveats(session: "Session") -> None:
    """Warn of whatever makes the session count otherwise than its user may expect."""
    if session.effort_mismatch:
        warn(f"effort mismatch: {session.selected_effort or 'another effort'} was asked for, but {session.effort} ran")
    if session.status == "infra_failure" and session.rewards:
        warn("an infrastructure failure has no reward, so the one given does not count")
    for note in session.notes:
        warn(note)


@command("rate", "effortgate rate 4", "effortgate rate")
@click.argument("rating", type=click.IntRange(1, 5), required=False, metavar="[1-5]")
@click.option("--session-id", metavar="ID", help="By default the latest session.")
@click.option("--harness", help="Where two harnesses have a session of that id.")
@click.option("--category", help="The kind of work that it was.")
def rate(
    home: str | None,
    sync: bool,
    as_json: bool,
    rating: int | None,
    session_id: str | None,
    harness: str | None,
    category: str | None,
) -> None:
    """Rate the latest session from 1 to 5, or go through the unrated.

    Without a rating it shows each recent session that has no reward, and asks. A session's effort and cost stay
    hidden until you have rated it.
    """
    if rating is None and session_id:
        raise click.UsageError("--session-id needs a rating, as in `effortgate rate 4 --session-id ID`.")
    if rating is None:
        _walk_through(home, sync, as_json, category)
        return
    session = effortgate.rate(rating, session_id=session_id, harness=harness, category=category, sync=sync, home=home)
    caveats(session)
    if as_json:
        show_json(session)
    else:
        say(f"Rated {rating} of 5: {_place(session)}.", lead=True)
        say(_reveal(session))


def _walk_through(home: str | None, sync: bool, as_json: bool, category: str | None) -> None:
    from effortgate.api.log import excerpt_for, unrated_sessions
    from effortgate.runner.rating import ask_for_rating

    rated = []
    unrated = unrated_sessions(WALKED_THROUGH, home)
    for number, session in enumerate(unrated, 1):
        _introduce(f"{number} of {len(unrated)}", session, excerpt_for(session, home))
        answer = ask_for_rating()
        if answer.quit:
            break
        if answer.rating:
            session = effortgate.rate(
                answer.rating,
                session_id=session.session_id,
                harness=session.harness,
                category=answer.category or category,
                sync=sync,
                home=home,
            )
            rated.append(session)
            click.echo(visible(_reveal(session)), err=True)
    if as_json:
        show_json(rated)
    elif unrated:
        say(f"Rated {plural(len(rated), 'session')}.", lead=True)
    else:
        say("No recent session lacks a reward. `effortgate import` reads any new ones.", lead=True)


def _introduce(position: str, session: "Session", excerpt: "Excerpt | None") -> None:
    """Neither the arm nor what would give it away: the cost, the tokens and the duration."""
    lines = [f"Session {position}: {_place(session)}, {session.category}"]
    if excerpt is None:
        lines.append(f"  Its id is {session.session_id}. No transcript with its prompt was found.")
    else:
        lines.append(f"  You: {excerpt.first_prompt}")
        if excerpt.last_reply:
            lines.append(f"  Agent, last: {excerpt.last_reply}")
    click.echo("\n" + "\n".join(map(visible, lines)), err=True)


def _place(session: "Session") -> str:
    place = f"{session.harness} on {minute(session.ended_at)}" if session.ended_at else str(session.harness)
    if session.project:
        place += f", in {session.project}"
    if session.branch:
        place += f" ({session.branch})"
    return place


def _reveal(session: "Session") -> str:
    cost = "" if session.cost_usd is None else f", for {dollars(session.cost_usd)}"
    return f"It ran {session.model or 'an unknown model'} at {session.effort or 'unknown'} effort{cost}."
