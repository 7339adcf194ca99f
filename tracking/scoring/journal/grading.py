"""The journal grade: clamp(base + per_deliverable × deliverables − penalties − blocked_weight × blocked rate)."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from effortgate.tracking.basics import front_matter, values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.scoring.journal.denials import answered, is_denied
from effortgate.tracking.scoring.journal.outline import Block, Outline, loose, outline, without_remarks
from effortgate.tracking.sessions.settings import Rubric

GRADER = 1
"""Raise this when the rules in this file change, so that the rubric's version does."""

_UNTICKED = re.compile(r"(?:^|\| )(?:\[ \]|\[\](?= |$)|[☐⬜])")
_TICK = re.compile(r"^\[[xX]\]\s*")
_NUMBER = re.compile(r"^\d+(?:[.)]\s+|\.? \| )")
_NONE = (
    r"\W*(?:none|nothing|n/a|no (?:work|deliverables?))"
    r"(?: (?:yet|today|this session|so far|was|completed|done|to report|to do))*"
)
_NO_ITEM = re.compile(rf"{_NONE}(?:\W*$|\s*[:(.;|–—]|\s+-|,(?! (?:except|but|apart|other|besides)\b))|\W*$", re.I)
_NO_WORK = re.compile(rf"{_NONE}\W*$", re.I)


class Penalty(Result):
    signal: str
    amount: float
    line: int


class GradeStep(Result):
    """One term of the grade."""

    line: int | None
    amount: float
    why: str


class Grade(Result):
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


class Journal(NamedTuple):
    outline: Outline
    session_id: str | None = None
    harness: str | None = None
    category: str | None = None
    blocked_rate: float | None = None
    fingerprint: str = ""
    """Tells this text from another that is later written to the same path."""


def parse_journal(text: str, path: Path | None = None) -> Journal:
    source, first_line, body = front_matter.split(text)
    try:
        fields = front_matter.parse(source, first_line, path)
    except InputError:
        # Agents write `title: Fix: the parser`. Plain `key: value` lines still say what they say.
        pairs = re.findall(r"(?m)^([\w-]+):[ \t]+(.*)$", source)
        fields = {key.lower().replace("-", "_"): value.split(" #")[0].strip().strip("\"'") for key, value in pairs}
    if not fields:  # two rules with Markdown between them
        body = text
    stated = {key: value for key, value in fields.items() if isinstance(value, str) and value not in ("", "null", "~")}

    def name(key: str) -> str | None:
        return values.text(stated[key], key) if key in stated else None

    try:
        rate = stated.get("blocked_rate")
        return Journal(
            outline(body),
            name("session_id") or name("session"),
            name("harness"),
            name("category"),
            None if rate is None else _rate(rate),
            digest(ascii(text)),
        )
    except InputError as error:
        key = error.reason.split()[0]
        raise InputError(error.reason, path, first_line + source.count("\n", 0, max(0, source.find(key)))) from None


def _rate(text: str) -> float:
    number = values.number(text.replace(",", ".").removesuffix("%"), "blocked_rate")
    return values.share(number / 100 if text.endswith("%") else number, "blocked_rate")


def read_journal(path: Path) -> Journal:
    return parse_journal(read_text(path), path)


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


def grade_journal(journal: Journal, rubric: Rubric, blocked_rate: float | None = None) -> Grade:
    blocks = journal.outline.blocks
    work = _sections(blocks, rubric.work_headings, rubric.assessment_headings)
    assessments = _sections(_without_verdicts(blocks, work, rubric), rubric.assessment_headings, rubric.work_headings)
    penalties = _penalties(journal.outline, assessments, rubric)
    rate = next((rate for rate in (blocked_rate, journal.blocked_rate) if rate is not None), 0.0)

    found: dict[str, Block] = {}
    for section in work:
        for block in _deliverables(section.blocks):
            found.setdefault(_NUMBER.sub("", block.text).casefold().rstrip(".!; "), block)
    content = [block for section in work for block in section.blocks]
    reason = None
    if not work:
        reason = f"it has no work section (a heading such as {' or '.join(rubric.work_headings[:2])})"
    elif all(block.kind == "prose" for block in content) and not all(_NO_WORK.match(block.text) for block in content):
        reason = f"its work section (line {work[0].start}) holds only prose, with no list, sub-headings or table"

    steps = []
    if reason is None:
        steps.append(GradeStep(line=work[0].start, amount=rubric.base, why="a work section"))
        steps += [GradeStep(line=b.line, amount=rubric.per_deliverable, why=b.text) for b in found.values()]
        where = "in the Assessment" if assessments else "in a journal with no Assessment"
        steps += [GradeStep(line=p.line, amount=-p.amount, why=f'"{p.signal}" {where}') for p in penalties]
        if rate:
            steps.append(GradeStep(line=None, amount=-rubric.blocked_weight * rate, why=f"blocked rate {rate:g}"))
    return Grade(
        grade=None if reason else round(min(1.0, max(0.0, sum(step.amount for step in steps))), 9),
        deliverables=[block.text for block in found.values()],
        penalties=penalties,
        reason=reason,
        blocked_rate=rate,
        assessed=bool(assessments),
        rubric=rubric_version(rubric),
        steps=steps,
    )


def unknown_headings(journal: Journal, rubric: Rubric) -> set[str]:
    """The headings that the rubric does not know and that have something like deliverables under them."""
    known = {loose(name) for name in (*rubric.work_headings, *rubric.assessment_headings)}
    blocks = journal.outline.blocks
    candidates = {
        without_remarks(block.text).strip(": ")
        for block in blocks
        if block.kind == "heading" and loose(block.text) not in known
    }
    return {
        name
        for name in sorted(candidates)[:100]
        if any(_deliverables(section.blocks) for section in _sections(blocks, [name], []))
    }


class _Section(NamedTuple):
    start: int
    end: float
    blocks: list[Block]


def _sections(blocks: list[Block], headings: Iterable[str], others: Iterable[str]) -> list[_Section]:
    """Each section under one of `headings`. It ends at its own level, or at any heading that the rubric knows."""
    wanted = {loose(name) for name in headings} - {""}
    known = wanted | {loose(name) for name in others}
    sections: list[_Section] = []
    level = None
    for block in blocks:
        name = loose(block.text) if block.kind == "heading" else None
        if level is not None and name is not None and (block.level <= level or name in known):
            if block.level > level and name in wanted:
                sections.pop()  # a title that repeats the section's name
            else:
                sections[-1] = sections[-1]._replace(end=block.line)
            level = None
        if name in wanted:
            sections.append(_Section(block.line, float("inf"), []))
            level = block.level
        elif level is not None:
            sections[-1].blocks.append(block)
    return sections


def _without_verdicts(blocks: list[Block], work: list[_Section], rubric: Rubric) -> list[Block]:
    """Outside the work section, "Assessment: productive" heads the Assessment."""
    names = {loose(name) for name in rubric.assessment_headings}
    deliverables = {block.line for section in work for block in section.blocks}
    titles = (re.split(r":|[–—]| - ", block.text[:200])[0] if block.kind == "heading" else "" for block in blocks)
    return [
        block._replace(text=title) if title and loose(title) in names and block.line not in deliverables else block
        for block, title in zip(blocks, titles, strict=True)
    ]


def _deliverables(blocks: list[Block]) -> list[Block]:
    headings = [block for block in blocks if block.kind == "heading"]
    first_heading = headings[0].line if headings else float("inf")
    highest = min((block.level for block in headings), default=0)
    for candidates in (
        [block for block in blocks if block.kind == "numbered" and block.line < first_heading],
        [block for block in headings if block.level == highest],
        [block for block in blocks if block.kind == "bullet"],
        [block for block in blocks if block.kind == "row"],
    ):
        if candidates:
            done = (b for b in candidates if not (_UNTICKED.search if b.kind == "row" else _UNTICKED.match)(b.text))
            titled = (block._replace(text=_TICK.sub("", block.text)) for block in done)
            return [block for block in titled if not _NO_ITEM.match(_NUMBER.sub("", block.text[:200]))]
    return []


def _penalties(document: Outline, assessments: list[_Section], rubric: Rubric) -> list[Penalty]:
    passages = [
        (line, answered(text, following))
        for (line, text), (_, following) in pairwise([*document.passages, (0, "")])
        if not assessments or any(section.start <= line < section.end for section in assessments)
    ]
    penalties = []
    for signal, amount in rubric.penalties.items():
        word = re.compile(rf"(?<!\w){re.escape(signal)}(?:e?s)?(?!\w)", re.I)
        hits = (
            line + text.count("\n", 0, found.start())
            for line, text in passages
            for found in word.finditer(text)
            if not is_denied(text, *found.span())
        )
        if amount and (line := next(hits, None)) is not None:
            penalties.append(Penalty(signal=signal, amount=amount, line=line))
    return penalties
