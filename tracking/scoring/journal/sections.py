"""Finding a journal's work sections and its Assessments."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from effortgate.tracking.scoring.journal.outline import Block, loose
from effortgate.tracking.sessions.settings import Rubric

MAX_TITLE_LENGTH = 200
_AFTER_THE_TITLE = re.compile(r":|[–—]| - ")


@dataclass
class Section:
    """What stands under one heading."""

    start: int
    """The heading's line."""
    level: int
    end: float = math.inf
    """The first line that is no longer part of it."""
    blocks: list[Block] = field(default_factory=list)


def sections_under(blocks: list[Block], headings: Iterable[str], other_headings: Iterable[str] = ()) -> list[Section]:
    """Each section under one of `headings`. It ends at a heading of its own level, or at any of the given ones."""
    wanted = {loose(heading) for heading in headings} - {""}
    known = wanted | {loose(heading) for heading in other_headings}
    sections: list[Section] = []
    current = None
    for block in blocks:
        if current and block.kind == "heading":
            is_nested = block.level > current.level
            if is_nested and block.name in wanted:
                sections.pop()  # the outer heading was a title that repeats the section's name
            if not is_nested or block.name in known:
                current.end = block.line
                current = None
        if block.name in wanted:
            current = Section(block.line, block.level)
            sections.append(current)
        elif current:
            current.blocks.append(block)
    return sections


def work_sections(blocks: list[Block], rubric: Rubric) -> list[Section]:
    """The sections that list what was done."""
    return sections_under(blocks, rubric.work_headings, rubric.assessment_headings)


def assessment_sections(blocks: list[Block], work: list[Section], rubric: Rubric) -> list[Section]:
    """The sections that say how it went. Outside a work section, "Assessment: productive" heads one too."""
    names = {loose(heading) for heading in rubric.assessment_headings}
    work_lines = {block.line for section in work for block in section.blocks}
    retitled = []
    for block in blocks:
        title = ""
        if block.kind == "heading" and block.line not in work_lines:
            title = _AFTER_THE_TITLE.split(block.text[:MAX_TITLE_LENGTH])[0]
        if title and title != block.text and loose(title) in names:
            retitled.append(block._replace(name=loose(title)))
        else:
            retitled.append(block)
    return sections_under(retitled, rubric.assessment_headings, rubric.work_headings)
