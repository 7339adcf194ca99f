"""The public interface is whole and documented: its types can be imported, and `help()` explains each function."""

import ast
import inspect
import re
import textwrap

import pytest

import effortgate

FUNCTIONS = [name for name in effortgate.__all__ if inspect.isfunction(getattr(effortgate, name))]
NOT_OURS = {"list", "int", "Path", "DataFrame"}


def section(name, heading):
    """The indented lines under a heading of the docstring."""
    found = re.search(rf"^{heading}:\n((?:    .*\n?)+)", inspect.getdoc(getattr(effortgate, name)), re.M)
    assert found, f"{name} has no {heading} section"
    return textwrap.dedent(found[1])


def definition(name):
    return ast.parse(inspect.getsource(getattr(effortgate, name))).body[0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_types_that_a_function_returns_are_public(name):
    module = inspect.getmodule(getattr(effortgate, name))
    written = re.sub(r"\w+\.", "", ast.unparse(definition(name).returns))  # without the names of modules
    for type_name in set(re.findall(r"\w+", written)) - NOT_OURS:
        assert type_name in effortgate.__all__
        if hasattr(module, type_name):  # two modules may each have a class of this name
            assert getattr(effortgate, type_name) is getattr(module, type_name)


@pytest.mark.parametrize("name", [*FUNCTIONS, "Guard"])
def test_every_argument_is_documented(name):
    text = section(name, "Args")
    listed = {word for names in re.findall(r"^([\w, ]+):", text, re.M) for word in names.split(", ") if word[0] != " "}
    arguments = set(inspect.signature(getattr(effortgate, name)).parameters)
    assert listed <= arguments
    assert arguments <= listed | set(re.findall(r"`(\w+)`", text))


@pytest.mark.parametrize("name", [*FUNCTIONS, "Guard"])
def test_the_example_calls_the_function_as_it_can_be_called(name):
    nodes = ast.walk(ast.parse(section(name, "Example")))
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == f"effortgate.{name}"]
    assert calls
    for call in calls:
        inspect.signature(getattr(effortgate, name)).bind(*call.args, **{word.arg: word for word in call.keywords})
