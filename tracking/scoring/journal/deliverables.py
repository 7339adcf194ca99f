"""What a journal's work sections list as done."""

import math
import re

from effortgate.tracking.scoring.journal.outline import Block
from effortgate.tracking.scoring.journal.sections import Section

MAX_OPENING_LENGTH = 200
"""An item that says "None" says so at its start."""

_UNTICKED = re.compile(r"(?:^|\| )(?:\[ \]|\[\](?= |$)|[☐⬜])")
_TICK = re.compile(r"^\[[xX]\]\s*")
_NUMBER = re.compile(r"^\d+(?:[.)]\s+|\.? \| )")
# "None", "Nothing to report", "No work was completed today"
_NONE = (
    r"\W*(?:none|nothing|n/a|no (?:work|deliverables?))"
    r"(?: (?:yet|today|this session|so far|was|completed|done|to report|to do))*"
)
# What may follow it: "None (blocked)" and "None, otherwise blocked", but not "Nothing, except a fix".
_THEN_A_REMARK = r"(?:\W*$|\s*[:(.;|–—]|\s+-|,(?! (?:except|but|apart|other|besides)\b))"
_NO_ITEM = re.compile(rf"{_NONE}{_THEN_A_REMARK}|\W*$", re.I)
_NO_WORK = re.compile(rf"{_NONE}\W*$", re.I)


def distinct_deliverables(work: list[Section]) -> list[Block]:
    """The deliverables of all work sections. One that is listed twice counts once."""
    by_wording: dict[str, Block] = {}
    for section in work:
        for block in deliverables_in(section):
            wording = _NUMBER.sub("", block.text).casefold().rstrip(".!; ")
            by_wording.setdefault(wording, block)
    return list(by_wording.values())


def deliverables_in(section: Section) -> list[Block]:
    """A section's items, without those that are unticked or say that there is nothing."""
    deliverables = []
    for item in _items(section.blocks):
        if _is_unticked(item):
            continue
        text = _TICK.sub("", item.text)
        if not _NO_ITEM.match(_NUMBER.sub("", text[:MAX_OPENING_LENGTH])):
            deliverables.append(item._replace(text=text))
    return deliverables


def hold_only_prose(work: list[Section]) -> bool:
    """Whether the work is described in a way that cannot be counted. A plain "None" can be: it is zero."""
    blocks = [block for section in work for block in section.blocks]
    if any(block.kind != "prose" for block in blocks):
        return False
    return not all(_NO_WORK.match(block.text) for block in blocks)


def _items(blocks: list[Block]) -> list[Block]:
    """The first of these that there is: a numbered list above any sub-heading, sub-headings, bullets, table rows."""
    headings = [block for block in blocks if block.kind == "heading"]
    first_heading_line = headings[0].line if headings else math.inf
    top_level = min((heading.level for heading in headings), default=0)

    numbered = [block for block in blocks if block.kind == "numbered" and block.line < first_heading_line]
    top_headings = [heading for heading in headings if heading.level == top_level]
    bullets = [block for block in blocks if block.kind == "bullet"]
    rows = [block for block in blocks if block.kind == "row"]
    return numbered or top_headings or bullets or rows


def _is_unticked(item: Block) -> bool:
    if item.kind == "row":  # its box may be in any cell
        return bool(_UNTICKED.search(item.text))
    return bool(_UNTICKED.match(item.text))
