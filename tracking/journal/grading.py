"""Reading a journal, and its grade.

grade = clamp(base + per_deliverable × deliverables − penalties − blocked_weight × blocked rate)
"""

import math
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from effortgate.tracking.basics import front_matter, values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.front_matter import FrontMatter
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.journal.outline import (
    Block,
    Outline,
    Section,
    cycle_collection_paused,
    loose,
    outline,
    sections_under,
    without_remarks,
)
from effortgate.tracking.journal.penalties import Penalty, find_penalties
from effortgate.tracking.sessions.settings import Rubric

GRADER = 1
"""Raise this when the rules in this folder change, so that the rubric's version does."""
GRADE_DIGITS = 9
MAX_UNKNOWN_HEADINGS = 100
MAX_TITLE_LENGTH = 200
_AFTER_THE_TITLE = re.compile(r":|[–—]| - ")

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


class Journal(NamedTuple):
    """The Markdown file in which an agent describes its session."""

    outline: Outline
    session_id: str | None = None
    harness: str | None = None
    category: str | None = None
    blocked_rate: float | None = None
    fingerprint: str = ""
    """Tells this text from another that is later written to the same path."""


class GradeStep(Result):
    """One term of the grade."""

    line: int | None
    amount: float
    why: str


class Grade(Result):
    """A journal's grade, with the evidence for it."""

    grade: float | None
    """Null where the journal is ungraded."""
    deliverables: list[str]
    penalties: list[Penalty]
    reason: str | None
    """Why the journal is ungraded."""
    blocked_rate: float
    assessed: bool
    """Whether there was an Assessment section to take the penalties from."""
    rubric: str
    steps: list[GradeStep]


def read_journal(path: Path) -> Journal:
    """Raises InputError if the file cannot be read, or its front matter states a value that cannot be used."""
    return parse_journal(read_text(path), path)


def parse_journal(text: str, path: Path | None = None) -> Journal:
    """A journal from its text. Front matter that is not valid YAML still counts, line by line."""
    front = front_matter.parse(text, path)
    # A block without fields is no front matter, but two rules with Markdown between them.
    body = front.body if front.fields else text
    return Journal(
        outline=outline(body),
        session_id=_stated_name(front, "session_id", path) or _stated_name(front, "session", path),
        harness=_stated_name(front, "harness", path),
        category=_stated_name(front, "category", path),
        blocked_rate=_stated_share(front, "blocked_rate", path),
        fingerprint=digest(ascii(text)),
    )


def _stated_name(front: FrontMatter, key: str, path: Path | None) -> str | None:
    stated = front.fields.get(key)
    if not isinstance(stated, str):
        return None
    try:
        return values.text(stated, key)
    except InputError as error:
        raise InputError(error.reason, path, front.line_of(key)) from None


def _stated_share(front: FrontMatter, key: str, path: Path | None) -> float | None:
    """A share written as `0.25`, `0,25` or `25%`."""
    stated = front.fields.get(key)
    if not isinstance(stated, str):
        return None
    try:
        number = values.number(stated.replace(",", ".").removesuffix("%"), key)
        return values.share(number / 100 if stated.endswith("%") else number, key)
    except InputError as error:
        raise InputError(error.reason, path, front.line_of(key)) from None


class _VersionedRubric(msgspec.Struct, omit_defaults=True):
    """What a rubric's version covers, in this order. Give a new field a default, or every stored grade is outdated."""

    base: float
    per_deliverable: float
    blocked_weight: float
    work_headings: tuple[str, ...]
    assessment_headings: tuple[str, ...]
    penalties: dict[str, float]


def rubric_version(rubric: Rubric) -> str:
    """Names the rules that made a grade. It is stored with each grade."""
    versioned = msgspec.convert(rubric, _VersionedRubric, from_attributes=True)
    return f"{GRADER}-{digest(versioned, 8)}"


@cycle_collection_paused()
def grade_journal(journal: Journal, rubric: Rubric, blocked_rate: float | None = None) -> Grade:
    """Grade a journal. A `blocked_rate` that is given beats the front matter's."""
    if blocked_rate is None:
        blocked_rate = journal.blocked_rate or 0.0
    work = sections_under(journal.outline.blocks, rubric.work_headings, rubric.assessment_headings)
    assessments = _assessment_sections(journal.outline.blocks, work, rubric)
    deliverables = _distinct_deliverables(work)
    penalties = find_penalties(journal.outline.passages, assessments, rubric.penalties)
    reason = _why_ungraded(work, rubric)

    grade = None
    steps = []
    if reason is None:
        steps.append(GradeStep(line=work[0].start, amount=rubric.base, why="a work section"))
        for deliverable in deliverables:
            steps.append(GradeStep(line=deliverable.line, amount=rubric.per_deliverable, why=deliverable.text))
        where = "in the Assessment" if assessments else "in a journal with no Assessment"
        for penalty in penalties:
            steps.append(GradeStep(line=penalty.line, amount=-penalty.amount, why=f'"{penalty.signal}" {where}'))
        if blocked_rate:
            amount = -rubric.blocked_weight * blocked_rate
            steps.append(GradeStep(line=None, amount=amount, why=f"blocked rate {blocked_rate:g}"))
        total = sum(step.amount for step in steps)
        grade = round(min(1.0, max(0.0, total)), GRADE_DIGITS)
    return Grade(
        grade=grade,
        deliverables=[deliverable.text for deliverable in deliverables],
        penalties=penalties,
        reason=reason,
        blocked_rate=blocked_rate,
        assessed=bool(assessments),
        rubric=rubric_version(rubric),
        steps=steps,
    )


def _assessment_sections(blocks: list[Block], work: list[Section], rubric: Rubric) -> list[Section]:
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


def _why_ungraded(work: list[Section], rubric: Rubric) -> str | None:
    if not work:
        examples = " or ".join(rubric.work_headings[:2])
        return f"it has no work section (a heading such as {examples})"
    if _hold_only_prose(work):
        return f"its work section (line {work[0].start}) holds only prose, with no list, sub-headings or table"
    return None


def unknown_headings(journal: Journal, rubric: Rubric) -> set[str]:
    """The headings that the rubric does not know and that have something like deliverables under them."""
    known = {loose(heading) for heading in (*rubric.work_headings, *rubric.assessment_headings)}
    blocks = journal.outline.blocks
    unknown = {
        without_remarks(block.text).strip(": ")
        for block in blocks
        if block.kind == "heading" and block.name not in known
    }
    return {
        heading
        for heading in sorted(unknown)[:MAX_UNKNOWN_HEADINGS]
        if any(_deliverables_in(section) for section in sections_under(blocks, [heading]))
    }


def _distinct_deliverables(work: list[Section]) -> list[Block]:
    """The deliverables of all work sections. One that is listed twice counts once."""
    by_wording: dict[str, Block] = {}
    for section in work:
        for block in _deliverables_in(section):
            wording = _NUMBER.sub("", block.text).casefold().rstrip(".!; ")
            by_wording.setdefault(wording, block)
    return list(by_wording.values())


def _deliverables_in(section: Section) -> list[Block]:
    """A section's items, without those that are unticked or say that there is nothing."""
    deliverables = []
    for item in _items(section.blocks):
        if _is_unticked(item):
            continue
        text = _TICK.sub("", item.text)
        if not _NO_ITEM.match(_NUMBER.sub("", text[:MAX_OPENING_LENGTH])):
            deliverables.append(item._replace(text=text))
    return deliverables


def _hold_only_prose(work: list[Section]) -> bool:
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
