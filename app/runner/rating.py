"""Asking a person for a rating from 1 to 5, and storing it. On a terminal it takes one key; from a pipe, a line."""

import sys
from typing import NamedTuple

import click

from effortgate.tracking.basics import values
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.sessions.record import SessionKey
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.opening import Workspace

LOWEST, HIGHEST = 1, 5
QUESTION = "Rate it from 1 (bad) to 5 (great), or c to name its category, s to skip, q to quit: "
_RATINGS = ("1", "2", "3", "4", "5")


class Answer(NamedTuple):
    rating: int | None
    """None if the session was skipped."""
    category: str | None = None
    quit: bool = False


def ask_for_rating() -> Answer:
    """The question goes to standard error. The end of the input, or Ctrl-C, quits."""
    category = None
    try:
        while True:
            key, _, rest = _read(QUESTION, one_key=True).partition(" ")
            if key in _RATINGS:
                return Answer(int(key), rest.strip() or category)
            if key.lower() == "c":
                category = rest.strip() or _read("Category: ") or None
            elif key.lower() in ("s", ""):
                return Answer(None)
            elif key.lower() == "q":
                return Answer(None, quit=True)
    except (EOFError, KeyboardInterrupt):
        click.echo(err=True)
        return Answer(None, quit=True)


def _read(question: str, one_key: bool = False) -> str:
    on_terminal = sys.stdin.isatty()
    click.echo(question, nl=False, err=True)
    if on_terminal and one_key:
        key = click.getchar()
        click.echo(key if key.isprintable() else "", err=True)
        return key.strip()
    line = sys.stdin.readline()
    if not line:
        raise EOFError
    if not on_terminal:
        click.echo(err=True)
    return line.strip()


def reward_of(rating: object) -> float:
    """Ratings 1 to 5 are the rewards 0, 0.25, 0.5, 0.75 and 1."""
    whole = values.count(values.number(rating, "the rating", LOWEST, HIGHEST), "the rating")
    return (whole - LOWEST) / (HIGHEST - LOWEST)


def store_rating(workspace: Workspace, key: SessionKey, reward: float, category: str | None) -> Session:
    fields = values.checked({"reward": reward, "category": category or None})
    return record_session(workspace.ledger, LogRequest(fields, key.session_id, key.harness))
