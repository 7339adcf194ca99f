"""Which columns may hold what was said to a model or by it, or a secret. Those are not stored unless the user asks."""

import re
from collections.abc import Iterable, Sequence

from effortgate.tracking.basics.names import EFFORT_LEVELS
from effortgate.tracking.formats.tables.cells import is_missing
from effortgate.tracking.formats.tables.grid import Cell, Nested, as_text

_ASKED = "prompt|question|instruction|statement|problem|query|input"
_ANSWERED = (
    "output|response|reply|replies|completion|answer|prediction|solution|generation|reasoning|thinking|thought"
    "|rationale|explanation|feedback|critique|summary|patch|diff|stdout|stderr|log|err|error|exception|traceback"
    "|stacktrace"
)
_EITHER = "message|msg|content|text|body|context|conversation|transcript|command|cmd|stdin"
_CONTENT = re.compile(rf"(?:{_ASKED}|{_ANSWERED}|{_EITHER})s?")
_WHAT_WAS_ANSWERED = re.compile(rf"(?:{_ANSWERED})s?")
_WHAT_WAS_ASKED = re.compile(rf"(?:{_ASKED})s?")
_SECRET = re.compile(
    r"(?:api|access|secret|private|auth|ssh|license|openai|anthropic)_?key"
    r"|(?:^|_)(?:secret|credential|cookie|email)s?(?:_|$)"
    r"|passw(?:or)?d|passphrase|authorization|bearer|(?:^|_)(?:auth|pwd|jwt|e_mail)$"
    r"|(?<!first_)(?<!per_)(?<![a-z])token$"
)
_LABEL = re.compile(
    "id|name|version|variant|type|kind|class|category|format|style|mode|level|effort|template|strategy|model|language"
    "|lang|code|status|hash|source|set|index"
)
"""A name that ends so is about some content, as `prompt_version` is, and does not hold it."""
_KEY = re.compile(
    r"(?<![A-Za-z0-9])(?:sk-(?=[\w-]*\d)[\w-]{20}|gh[pousr]_\w{20}|AKIA[A-Z0-9]{16}|AIza[\w-]{30}|Bearer \S{8})"
)
_FIGURE = re.compile(r"[-+$]?[\d.,]{1,20}(?:e[-+]?\d+)?%?|true|false", re.I)
_SWITCHES = {*EFFORT_LEVELS, "true", "false", "on", "off", "enabled", "disabled", "default"}
_BRACKETED = re.compile(r"""\{\s*["'].*\}|\[\s*["'{\[].*\]""", re.S)
"""A list or an object that a CSV holds as text, in JSON or as Python prints it."""

_WORDS_IN_PROSE = 8
_WORDS_UNDER_A_TELLING_NAME = 3
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]{1,2}|[^\s\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]+")
"""In scripts that put no spaces between words, two characters count as one."""
_CHARACTERS_LOOKED_AT = 2000


def why_private(header: str, cells: Sequence[Cell]) -> str | None:
    """What makes a column private, in words that follow its name. `cells` are its different ones."""
    if all(map(is_missing, cells)):
        return None
    texts = [cell for cell in cells if isinstance(cell, str)]
    if is_prose(header, texts):
        return "holds prose"
    if may_hold_a_secret(header, texts):
        return "may hold a secret"
    if any(map(is_nested, texts)):
        return "holds lists or objects"
    if _holds_content(header, cells):
        return "may hold a prompt, a reply or a program's output"
    return None


def is_nested(cell: Cell) -> bool:
    return isinstance(cell, Nested) or (isinstance(cell, str) and _BRACKETED.fullmatch(cell) is not None)


def is_prose(header: str, cells: Iterable[Cell]) -> bool:
    """Whether any cell of a column reads like a sentence, and not like a label."""
    is_telling = any(map(_CONTENT.fullmatch, words_of(header)[-1:]))
    enough = _WORDS_UNDER_A_TELLING_NAME if is_telling else _WORDS_IN_PROSE
    for cell in cells:
        if not isinstance(cell, str) or (cell.isascii() and " " not in cell and "\n" not in cell):
            continue
        if len(_WORD.findall(cell[:_CHARACTERS_LOOKED_AT])) >= enough:
            return True
    return False


def names_content(header: str) -> bool:
    """Whether a column's name says that it holds a request, an answer or a program's output."""
    words = words_of(header)
    return any(map(_CONTENT.fullmatch, words)) and not _LABEL.fullmatch(words[-1])


def holds_what_was_asked(header: str) -> bool:
    """Whether a column's name says that it holds each session's request, rather than its answer or its rules."""
    words = words_of(header)
    last = next((word for word in reversed(words) if word not in ("text", "content", "body")), "")
    return _WHAT_WAS_ASKED.fullmatch(last) is not None and "system" not in words


def may_hold_tasks(header: str, cells: Iterable[Cell]) -> bool:
    """For a private column: false where it holds results, which follow from a task and do not name it, or secrets."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    return not (any(map(_WHAT_WAS_ANSWERED.fullmatch, words_of(header))) or may_hold_a_secret(header, texts))


def may_hold_a_secret(header: str, texts: Iterable[str]) -> bool:
    return bool(_SECRET.search("_".join(words_of(header))) or _KEY.search("\n".join(texts)))


def words_of(header: str) -> list[str]:
    """`API key`, `api_key` and `apiKey2` have the same ones."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", header)]


def _holds_content(header: str, cells: Iterable[Cell]) -> bool:
    if not names_content(header):
        return False
    stated = [as_text(cell) for cell in cells if not is_missing(cell)]
    if _CONTENT.fullmatch(words_of(header)[-1]):  # `reasoning` may hold an effort, and `has_error` a flag
        return not all(text.lower() in _SWITCHES for text in stated)
    return not all(map(_FIGURE.fullmatch, stated))  # such as `reasoning_tokens`
