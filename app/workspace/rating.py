"""Ratings from 1 to 5."""

from effortgate.tracking.basics import values
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.sessions.record import SessionKey
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.opening import Workspace

LOWEST, HIGHEST = 1, 5


def reward_of(rating: object) -> float:
    """Ratings 1 to 5 are the rewards 0, 0.25, 0.5, 0.75 and 1."""
    whole = values.count(values.number(rating, "the rating", LOWEST, HIGHEST), "the rating")
    return (whole - LOWEST) / (HIGHEST - LOWEST)


def store_rating(workspace: Workspace, key: SessionKey, reward: float, category: str | None) -> Session:
    fields = values.checked({"reward": reward, "category": category or None})
    return record_session(workspace.ledger, LogRequest(fields, key.session_id, key.harness))
