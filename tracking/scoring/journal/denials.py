"""Telling "there was a timeout" from "no timeout". Only plain denials are recognised."""

import re

_DENIAL = r"(?:\b(?:no|not|nothing|none|never|without|zero|neither|nor|(?<![\d.])0)|n['’]t)"
_DETERMINER = r"\b(?:no|without|zero)"
_FILLER = (
    r"(?:was|were|is|are|been|be|being|get|got|left|any|anything|a|an|further|more|other|real|major|single|else|"
    r"work|tasks?|items?|hit|hitting|had|have|has|needs?|needed|for|ever)"
)
_LINKING = (
    "but|and|because|after|due|until|so|then|before|since|when|yet|despite|from|of|on|to|the|as|in|at|i|we|it|time"
)
_WORD = rf"(?!(?:{_LINKING})\b)[\w-]{{1,30}}"
_ITEM = rf"{_WORD}(?:\s+{_WORD})?"
_START = rf"{_DENIAL}\s+(?:{_FILLER}\s+){{0,3}}"

# "no timeout", "nothing was deferred", "no test timeouts", "no errors, open tasks or timeouts"
_BEFORE = re.compile(
    rf"(?:{_START}|{_DETERMINER}\s+{_WORD}\s+|{_START}(?:{_ITEM},\s+){{0,4}}{_ITEM}(?:,?\s+n?or\s+|\s*/\s*)(?:{_WORD}\s+)?)$",
    re.I,
)
# In the middle of a list, a comma continues the denial only if an "or" follows: not in "no timeout, deferred the rest".
_LIST_SO_FAR = re.compile(rf"{_START}(?:{_ITEM},\s+){{1,4}}$", re.I)
_LIST_GOES_ON = re.compile(rf"(?:\s+{_WORD})?(?:,\s+{_ITEM}){{0,4}},?\s+n?or\b", re.I)
_LABEL = (
    r"(?: (?:work|tasks?|items?|errors?|count|hit|needed|required|made|applied|seen|encountered|occurred|to|for|until|"
    r"the|next|this|session|time|later|today|tomorrow)| ?[/&] ?\w+| (?:or|and) \w+){0,4}"
)
_NOTHING = r"(?:none|nothing|no|0(?![.,]\d)|zero|n/a|false)\b"
# "Timeouts: none", "Deferred to next session: 0 (all done)"
_AFTER = re.compile(rf"{_LABEL}[ \t]*[:=?–—-][ \t]*{_NOTHING}(?![ \t]*\w)", re.I)
_ONLY_NOTHING = re.compile(rf"\W*{_NOTHING}\W*", re.I)
_ANSWER = re.compile(r"[:=?][^\n:=?]{0,12}\n\s*\Z")


def is_denied(text: str, start: int, end: int) -> bool:
    """Whether the word at `text[start:end]` is plainly said not to have happened."""
    before, after = text[max(0, start - 200) : start], text[end : end + 200]
    # A line may be wrapped in mid-sentence; but "Blockers: none" denies nothing on the next line.
    head, newline, line = before.rpartition("\n")
    if newline and (_ANSWER.search(head + newline) or (line + text[start:end]).lstrip()[:1].isupper()):
        before = line
    return bool(
        _BEFORE.search(before) or _AFTER.match(after) or (_LIST_SO_FAR.search(before) and _LIST_GOES_ON.match(after))
    )


def answered(label: str, following: str) -> str:
    """A heading or label with a bare "None" under it, as the one line "label: none"."""
    is_label = len(label) < 80 and not label.endswith((".", "!"))
    return f"{label.rstrip(': ')}: none" if is_label and _ONLY_NOTHING.fullmatch(following[:40]) else label
