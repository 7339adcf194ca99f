"""Keeping users' text from acting on a terminal or on Markdown."""

import re

from effortgate.reports.blocks import visible

_MARKUP = re.compile(r"[\\`*_\[\]|~#$!]|(?<=www)\.|:(?=//|[\w+-]+:)|^[-+=]|(?<=\d)[.)](?= )")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def markdown(text: object) -> str:
    """Text that Markdown shows as it is, with no emphasis, link, HTML or mention."""
    escaped = _MARKUP.sub(lambda found: "\\" + found[0], visible(text))
    # A zero-width space after `@` keeps a pull request from notifying whoever is called `medium`.
    return re.sub("[&<>]", lambda found: _ENTITIES[found[0]], escaped).replace("@", "@&#8203;")
