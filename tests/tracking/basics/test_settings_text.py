"""A client's settings keep every byte that an edit is not about."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortgate.hooks.applied import read_note, restore_settings, write_settings
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.harnesses.harness import SettingsEdit
from support import write

NOTE = Path("note.json")
VALUES = {("model",): 'new "é"', ("a", "b.c", "effort"): "low", ("env", "GONE"): None}


def edited(name, content, values=VALUES):
    """The file after the edit. Undoing that must give back the very bytes."""
    path = write(Path(name).absolute(), content)
    before = path.read_bytes()
    write_settings(SettingsEdit(path, values), NOTE, dry_run=False)
    after = path.read_bytes().decode()
    restore_settings(read_note(NOTE), NOTE, dry_run=False)
    assert path.read_bytes() == before
    return after


def test_json_keeps_its_layout_numbers_escapes_and_line_ends():
    text = '\ufeff{\n\t"list": [1.0,   1e3, "\\u00e9"],\n\t"model":"old",\n\t"a": {}\n}'.replace("\n", "\r\n")
    added = '{\n\t\t"b.c": {\n\t\t\t"effort": "low"\n\t\t}\n\t}'.replace("\n", "\r\n")
    assert edited("s.json", text) == text.replace('"old"', '"new \\"é\\""').replace("{}", added)


NAMES = st.sampled_from(["model", "x", "}", '"', "effort"])
SCALARS = st.one_of(st.integers(), st.text('{}[],:"\\ é\n'), st.lists(st.integers(), max_size=2))
OBJECTS = st.dictionaries(NAMES, st.recursive(SCALARS, lambda inner: st.dictionaries(NAMES, inner), max_leaves=4))


@given(OBJECTS, st.one_of(st.none(), OBJECTS), st.sampled_from([None, 0, 2, "\t"]))
def test_any_json_gets_just_those_values(content, inner, indent):
    content |= {} if inner is None else {"a": {"b.c": inner}}
    expected = content | {"model": VALUES["model",], "a": {"b.c": (inner or {}) | {"effort": "low"}}}
    assert json.loads(edited("s.json", json.dumps(content, indent=indent))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "# Mine\nmodel = 'old'  # why\n\n[features]\nx = true\n",
        "[features]  # first\nmodel = 'not this one'\n",
        "approval = 'never'\r\n\r\n# About x\r\n[x]\r\ny = [\r\n  1,\r\n]\r\n",
        "approval = 'never'",
        "env.OTHER = '1'\n",
        "env = { OTHER = '1' }\n",
        "[env]\nEFFORT = '''high'''\n\n[z]\n",
        "",
    ],
)
def test_toml_keeps_its_comments_and_order(text):
    after = edited("s.toml", text, {("model",): "new", ("env", "EFFORT"): "low"})
    before = tomllib.loads(text)
    assert tomllib.loads(after) == before | {"model": "new", "env": before.get("env", {}) | {"EFFORT": "low"}}
    assert [line for line in text.splitlines() if "#" in line and line.replace("'old'", '"new"') not in after] == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("s.json", '{"model": "x",}', "is not valid JSON"),
        ("s.json", "[]", "the whole file is no group of keys"),
        ("s.json", '{"a": "text"}', "a is no group of keys"),
        ("s.json", '{"é": 1}'.encode("cp1252"), "is not valid UTF-8"),
        ("s.toml", "model = ", "is not valid TOML"),
    ],
)
def test_a_file_that_cannot_be_edited_faithfully_is_left_alone(name, content, cause):
    path = write(name, content)
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        write_settings(SettingsEdit(path, VALUES), NOTE, dry_run=False)
    assert (path.read_bytes(), NOTE.exists()) == (before, False)
