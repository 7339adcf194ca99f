"""A program written against a release keeps working. A release's list of facts is never regenerated."""

from pathlib import Path

import pytest

import interface

RELEASES = sorted((Path(__file__).parents[1] / "fixtures").glob("interface-*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_all_that_a_release_offered_is_still_offered(release):
    released, today = set(release.read_text().splitlines()), interface.facts()
    offered = {fact for fact in released if not fact.startswith("required ")}
    assert len(offered) > 1000
    assert sorted(offered - today) == []

    released_calls = {_called(fact) for fact in released if fact.startswith(("argument ", "flag "))}
    newly_required = {fact.removeprefix("required ") for fact in today - released if fact.startswith("required ")}
    assert sorted(fact for fact in newly_required if _called(fact) in released_calls) == []


def _called(fact):
    """The function or command that an argument or a flag belongs to."""
    return fact.partition("(")[0].partition(" -")[0].partition(" ARGUMENT")[0]
