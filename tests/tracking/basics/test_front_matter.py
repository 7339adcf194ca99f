from pathlib import Path

import pytest

from effortgate.tracking.basics import front_matter


def parsed(source):
    return front_matter.parse(f"---\n{source}\n---\nBody", Path("a.md"))


def test_scalars_stay_text_and_the_body_keeps_its_line_numbers():
    front = parsed("Session-ID: 0012e345\ndone: no")
    assert (front.fields, front.fault) == ({"session_id": "0012e345", "done": "no"}, None)
    assert front.body.split("\n").index("Body") + 1 == 5


@pytest.mark.parametrize("null", ["", "~", "null", "Null", "NULL"])
def test_every_spelling_of_null_is_none(null):
    assert parsed(f"category: {null}").fields == {"category": None}


def test_a_line_that_is_not_yaml_is_named_and_spoils_no_other():
    front = parsed("category: 'c# code'  # why\ntitle: Fix: the parser\ntags: [unclosed\nharness: null")
    assert front.fields == {"category": "c# code", "title": "Fix: the parser", "tags": "[unclosed", "harness": None}
    assert str(front.fault).startswith("a.md:3: its front matter is not valid YAML")


@pytest.mark.parametrize(("value", "fault"), [("[" * 101 + "]" * 101, "nested"), ("x" * 100_000, "longer")])
def test_limits(value, fault):
    assert fault in parsed(f"a: {value}").fault.reason
