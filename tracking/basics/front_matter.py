"""The YAML block at the top of a journal or a lesson."""

import re
from pathlib import Path
from typing import Any

import yaml

from effortgate.tracking.basics.errors import InputError

MAX_FRONT_MATTER = 100_000
MAX_NESTING = 100
BLOCK = re.compile(r"\A\s*---[ \t]*\r?\n(?P<yaml>(?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?=\r?\n|\Z)")


def split(text: str) -> tuple[str, int, str]:
    """The front matter, the number of its first line, and the body with its line numbers intact."""
    found = BLOCK.match(text)
    if found is None:
        return "", 1, text
    return (
        found["yaml"],
        text.count("\n", 0, found.start("yaml")) + 1,
        "\n" * found[0].count("\n") + text[found.end() :],
    )


def parse(source: str, first_line: int, path: Path | None) -> dict[str, Any]:
    """Every scalar stays text, so that an id such as `0012e345` or a keyword such as `no` is not taken for a value."""
    if len(source) > MAX_FRONT_MATTER:
        raise InputError(f"its front matter is longer than {MAX_FRONT_MATTER:,} characters", path, first_line)
    source = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), source.replace("\u00a0", " "))
    try:
        depth = 0
        for event in yaml.parse(source, Loader=yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise InputError(f"its front matter is nested more than {MAX_NESTING} deep", path, first_line)
        data = yaml.load(source, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        line = first_line + (mark.line if mark else 0)
        raise InputError(f"its front matter is not valid YAML: {cause}", path, line) from None
    return {key.lower().replace("-", "_"): value for key, value in data.items()} if isinstance(data, dict) else {}
