"""The demo's simulated agent: `python -m effortgate.simulation.agent TRANSCRIPT_FOLDER SEED PROMPT`.

It calls no model. It adds a feature to a small library, hastily at low effort and otherwise with care. Then it writes a
transcript with made-up token counts and prices. It starts once for each attempt, so it imports nothing slow.
"""

import json
import os
import random
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

LIBRARY = "textkit.py"
MODEL = "claude-sonnet-5-6"
OTHER_MODEL = "claude-opus-5-6"
_USD_PER_INPUT_TOKEN = {MODEL: 3e-6, OTHER_MODEL: 5e-6}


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


def attempt(transcripts: Path, seed: str, prompt: str) -> None:
    effort = os.environ["EFFORTGATE_EFFORT"]
    careful = effort != "low"
    feature = next(feature for feature in FEATURES if feature.request in prompt)
    with open(LIBRARY, "a", encoding="utf-8") as library:
        library.write(feature.code(careful))

    rng = random.Random(f"{seed} {feature.name} {effort}")
    session_id = f"simulated-{os.environ['EFFORTGATE_SESSION_ID'][-12:]}"
    replies = rng.randint(12, 18) if careful else rng.randint(4, 7)
    rows = [_reply(session_id, turn, effort, rng) for turn in range(replies)]
    rows.append(bill_row(session_id, os.environ["EFFORTGATE_MODEL"], rows))
    transcript = transcripts / f"{session_id}.jsonl"
    transcript.write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path(os.environ["EFFORTGATE_TRANSCRIPTS"]).write_bytes(os.fsencode(transcript))


def _reply(session_id: str, turn: int, effort: str, rng: random.Random) -> dict[str, object]:
    usage = {
        "input_tokens": rng.randint(3, 40),
        "output_tokens": rng.randint(400, 2000),
        "cache_read_input_tokens": 40_000 + 1500 * turn,
        "cache_creation_input_tokens": rng.randint(1000, 6000),
    }
    return {
        "type": "assistant",
        "sessionId": session_id,
        "cwd": "/simulated",
        "isSidechain": False,
        "timestamp": datetime.now(UTC).isoformat(),
        "effort": effort,
        "message": {"id": f"msg_{session_id}_{turn}", "model": os.environ["EFFORTGATE_MODEL"], "usage": usage},
    }


class _TokenKind(NamedTuple):
    in_reply: str
    in_bill: str
    price: float
    """As a multiple of an input token's."""


_KINDS = (
    _TokenKind("input_tokens", "inputTokens", 1),
    _TokenKind("output_tokens", "outputTokens", 5),
    _TokenKind("cache_read_input_tokens", "cacheReadInputTokens", 0.1),
    _TokenKind("cache_creation_input_tokens", "cacheCreationInputTokens", 1.25),
)


def bill_row(session_id: str, model: str, replies: list[dict[str, Any]]) -> dict[str, Any]:
    """The row that states what a transcript's replies cost, so that the demo needs no list price for its models."""
    tokens = {kind: sum(reply["message"]["usage"][kind.in_reply] for reply in replies) for kind in _KINDS}
    usd = _USD_PER_INPUT_TOKEN[model] * sum(kind.price * count for kind, count in tokens.items())
    usage = {kind.in_bill: count for kind, count in tokens.items()} | {"costUSD": usd}
    return {"type": "cost-state", "sessionId": session_id, "totalCostUSD": usd, "modelUsage": {model: usage}}


if __name__ == "__main__":
    attempt(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
