"""The effort that Claude Code runs at when none is asked for. It differs by model, so an unlisted one is unknown."""

_BY_MODEL = {
    "claude-fable-5-2": "medium",
    "claude-opus-5-6": "medium",
    "claude-sonnet-5-6": "medium",
    "claude-opus-4-7": "xhigh",
    "claude-sonnet-4-6": "high",
}
"""What version 2.1.358 sent."""


def default_effort(model: str) -> str | None:
    return _BY_MODEL.get(model)
