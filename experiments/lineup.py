"""The makers' models: which efforts each has, and which is the next cheaper.

These are what Claude Code 2.1.358 sent, and what Codex 0.177.3 lists. A model that is newer than this file is taken to
have every effort.
"""

import re

from effortgate.tracking.basics.names import effort_order
from effortgate.tracking.sessions.prices import list_price

_CURRENT = {
    "claude-": ("claude-fable-5-2", "claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"),
    "gpt-": ("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6.1-terra", "gpt-6-luna"),
}
"""Each maker's newest model of each size, the dearest first."""
_EVERY_EFFORT = ("max", "xhigh", "high", "medium", "low")
_FEWER_EFFORTS = {
    r"claude-(3-.*|(sonnet|haiku)-4(-[05])?|opus-4(-[01])?)|gpt-[34].*": (),
    r"claude-opus-4-5|gpt-5(\.1)?(-.*)?": ("high", "medium", "low"),
    r"claude-(opus|sonnet)-4-6": ("max", "high", "medium", "low"),
    r"gpt-5\.[2-5](-.*)?": ("xhigh", "high", "medium", "low"),
}
_MOST_PRICE = 0.75
"""A model counts as cheaper at this share of another's list price, or less."""


def efforts_of(model: str) -> tuple[str, ...]:
    """From the highest down. Those below `low` are left out, as few models have them."""
    name = _without_dots(model)
    return next((efforts for names, efforts in _FEWER_EFFORTS.items() if re.fullmatch(names, name)), _EVERY_EFFORT)


def efforts_below(model: str, effort: str) -> list[str]:
    return [other for other in efforts_of(model) if effort_order(other) < effort_order(effort)]


def next_cheaper(model: str) -> str | None:
    """None for the cheapest, and for another maker's model. One too new for the price list goes by its size's name."""
    lineup = next((models for start, models in _CURRENT.items() if model.startswith(start)), ())
    of_its_size = (other for other in lineup if _words(other) == _words(model))
    price = _output_price(model) or _output_price(next(of_its_size, ""))
    cheaper = next((other for other in lineup if price and 0 < _output_price(other) <= _MOST_PRICE * price), None)
    return re.sub(r"(?<=\d)-(?=\d)", ".", cheaper) if cheaper and model != _without_dots(model) else cheaper


def _without_dots(model: str) -> str:
    """Copilot CLI writes a Claude model's version as `4.6`, so a model that is proposed for it must be written so."""
    return model.replace(".", "-") if model.startswith("claude-") else model


def _words(model: str) -> list[str]:
    return re.findall(r"[a-z]+", model)


def _output_price(model: str) -> float:
    listed = list_price(model, None)
    return listed.tiers[0].output if listed else 0.0
