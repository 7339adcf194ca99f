"""The commands on the README's first screen, with what it says that they print."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

README = Path(__file__).parents[1] / "README.md"


class Step(NamedTuple):
    arguments: list[str]
    shown: list[str]
    """Lines of its output. One that ends in `...` is only the start of a line."""

    def is_shown_in(self, printed):
        """Whether each line that is shown begins a printed line, in order. Where lines wrap does not matter."""
        lines = [r"\s+".join(map(re.escape, line.removesuffix("...").split())) for line in self.shown]
        ends = ["" if line.endswith("...") else "$" for line in self.shown]
        pattern = ".*".join(f"^ *{line}{end}" for line, end in zip(lines, ends, strict=True))
        return re.search(pattern, printed, re.M | re.S) is not None


def steps_with_output():
    steps = []
    for block in re.findall(r"^```console.*?\n(.*?)^```", README.read_text(), re.M | re.S):
        for line in block.replace("\\\n", "").splitlines():
            if line.startswith("$ effortgate "):
                steps.append(Step(shlex.split(line, comments=True)[2:], []))
            elif line and not line.startswith(("# ", "$ ")):
                is_wrapped = steps[-1].shown and steps[-1].shown[-1].endswith(",")
                steps[-1].shown.append(f"{steps[-1].shown.pop()} {line}" if is_wrapped else line)
    return [step for step in steps if step.shown]
