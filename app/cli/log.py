"""`log`."""

from typing import TYPE_CHECKING, Any

import click

import effortgate
from effortgate.cli.options import FILE, command, tag_option
from effortgate.cli.output import say, show_json, warn

if TYPE_CHECKING:
    from effortgate.tracking.sessions.session import Session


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
