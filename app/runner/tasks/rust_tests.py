"""The tests that Rust keeps inside source files: items marked `#[cfg(test)]` or `#[test]`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

_RUST = Language(tree_sitter_rust.language())
_MARK = re.compile(rb"#\[(cfg\((all\((.*,)?)?test[,)].*|(\w+::)*(test|rstest|test_case)(\(.*\))?\])")
"""An attribute without its spaces."""
_LEADS_AN_ITEM = ("attribute_item", "line_comment", "block_comment")

_Module = tuple[bytes, ...]
"""The names that lead to a module inside a file. The file's own has none."""


class _Parts(NamedTuple):
    code: bytes
    """The file without its tests."""
    tests: dict[_Module, list[bytes]]


def changes_tests(before: bytes | None, after: bytes | None) -> bool:
    """Whether a file gains a test, or one of its tests changes."""
    earlier = _parts(before or b"").tests
    return any(set(tests) - set(earlier.get(module, ())) for module, tests in _parts(after or b"").tests.items())


def changes_code(before: bytes | None, after: bytes | None) -> bool:
    return _parts(before or b"").code.split() != _parts(after or b"").code.split()


def with_tests_of(source: bytes | None, content: bytes) -> bytes:
    """`content`, with the tests that `source` has in place of its own. If they are the same, it is unchanged."""
    wanted = _parts(source or b"").tests
    code, own = _parts(content)
    if own == wanted:
        return content
    ends = dict(_module_ends(_tree(code), (), len(code)))
    for module in sorted(wanted.keys() & ends.keys(), key=ends.__getitem__, reverse=True):
        tests = b"\n\n".join(wanted[module])
        code = b"%b\n\n%b\n%b" % (code[: ends[module]].rstrip(), tests, code[ends[module] :])
    return code


def _tree(content: bytes) -> Node:
    return Parser(_RUST).parse(content).root_node


@lru_cache(maxsize=32)  # one commit's file is the next one's too
def _parts(content: bytes) -> _Parts:
    if b"test" not in content:
        return _Parts(content, {})
    tests: dict[_Module, list[bytes]] = {}
    code, position = b"", 0
    for module, start, end in _test_items(_tree(content), ()):
        code += content[position:start].rstrip()
        tests.setdefault(module, []).append(content[start:end])
        position = end
    return _Parts(code + content[position:], tests)


def _test_items(body: Node, module: _Module) -> Iterator[tuple[_Module, int, int]]:
    """Where each lies, from its first attribute on."""
    attributes: list[Node] = []
    for node in body.named_children:
        if node.type in _LEADS_AN_ITEM:
            if node.type == "attribute_item" or (node.text or b"").startswith(b"///"):
                attributes.append(node)
            continue
        if any(_MARK.fullmatch(b"".join((attribute.text or b"").split())) for attribute in attributes):
            yield module, attributes[0].start_byte, node.end_byte
        elif inner := _inner_module(node, module):
            yield from _test_items(*inner)
        attributes = []


def _module_ends(body: Node, module: _Module, end: int) -> Iterator[tuple[_Module, int]]:
    yield module, end
    for node in body.named_children:
        if inner := _inner_module(node, module):
            yield from _module_ends(*inner, node.end_byte - len("}"))


def _inner_module(node: Node, outer: _Module) -> tuple[Node, _Module] | None:
    body, name = node.child_by_field_name("body"), node.child_by_field_name("name")
    return (body, (*outer, name.text or b"")) if node.type == "mod_item" and body and name else None
