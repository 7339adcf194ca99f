"""Keeping users' text from acting on a terminal or on Markdown."""

import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKUP = re.compile(r"[\\`*_\[\]|~#$!]|(?<=www)\.|:(?=//|[\w+-]+:)|^[-+=]|(?<=\d)[.)](?= )")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def visible(text: object) -> str:
    """Control characters, which could recolour or rewrite a terminal, as escapes."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def markdown(text: object) -> str:
    """Text that Markdown shows as it is, with no emphasis, link, HTML or mention."""
    escaped = _MARKUP.sub(lambda found: "\\" + found[0], visible(text))
    # A zero-width space after `@` keeps a pull request from notifying whoever is called `medium`.
    return re.sub("[&<>]", lambda found: _ENTITIES[found[0]], escaped).replace("@", "@&#8203;")
