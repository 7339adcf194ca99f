"""The features of the demo's small library, each with a careful answer and a hasty one."""

from typing import NamedTuple

LIBRARY = "textkit.py"


class Feature(NamedTuple):
    """A function of one `text`, with the example that tests it."""

    name: str
    purpose: str
    given: str
    expected: object
    careful: str
    hasty: str

    @property
    def request(self) -> str:
        """Its commit's message, and so its task's prompt."""
        return f"Add {self.name}(), which {self.purpose}."

    @property
    def test(self) -> str:
        return f"from textkit import {self.name}\n\nassert {self.name}({self.given!r}) == {self.expected!r}\n"

    def code(self, careful: bool) -> str:
        return f"\n\ndef {self.name}(text):\n    return {self.careful if careful else self.hasty}\n"


FEATURES = (
    Feature("count_words", "counts the words", "a  b", 2, "len(text.split())", "text.count(' ') + 1"),
    Feature("shout", "gives the text in capitals", "hi", "HI", "text.upper()", "text.swapcase()"),
    Feature("slug", "joins the words with hyphens", " a b", "a-b", "'-'.join(text.split())", "text.replace(' ', '-')"),
    Feature("extension", "gives the last suffix", "a.tar.gz", "gz", "text.split('.')[-1]", "text.split('.')[1]"),
    Feature("count_lines", "counts the lines", "a\nb\n", 2, "len(text.splitlines())", "text.count('\\n') + 1"),
    Feature("stem", "drops the suffix .py", "happy.py", "happy", "text.removesuffix('.py')", "text.rstrip('.py')"),
    Feature("to_bool", "reads yes or no", "no", False, "text == 'yes'", "bool(text)"),
    Feature("count_bytes", "gives the size in UTF-8", "é", 2, "len(text.encode())", "len(text)"),
)
"""Seven hasty answers fail, the fewest that give a verdict. The other passes, though it is wrong too."""
