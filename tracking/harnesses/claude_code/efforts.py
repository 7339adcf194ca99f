"""The effort that Claude Code runs at when none is asked for."""

_BY_MODEL = {"claude-opus-4-7": "xhigh"}


def default_effort(model: str) -> str | None:
    return _BY_MODEL.get(model, "high")
