import pytest

from effortgate.experiments.lineup import efforts_below, next_cheaper


@pytest.mark.parametrize(
    ("model", "cheaper"),
    [
        ("claude-fable-5-2", "claude-opus-5-6"),
        ("claude-opus-5-6", "claude-sonnet-5-6"),
        ("claude-opus-4-7", "claude-sonnet-5-6"),
        ("claude-sonnet-4-6", "claude-sonnet-5-6"),
        ("claude-sonnet-5-6", "claude-haiku-5-5"),
        ("claude-opus-4.6", "claude-sonnet-5.6"),
        ("claude-haiku-5-5", None),
        ("gpt-6.3-astra", "gpt-6.2-sol"),
        ("gpt-5.5", "gpt-6.2-sol"),
        ("gpt-6.2-sol", "gpt-6.1-terra"),
        ("gpt-6-luna", None),
        ("gemini-3.5-flash", None),
        ("claude-opus-99-1", "claude-sonnet-5-6"),
        ("claude-of-no-price", None),
    ],
)
def test_the_next_cheaper_model(model, cheaper):
    assert next_cheaper(model) == cheaper


@pytest.mark.parametrize(
    ("model", "effort", "lower"),
    [
        ("claude-opus-5-6", "max", ["xhigh", "high", "medium", "low"]),
        ("claude-sonnet-4-6", "max", ["high", "medium", "low"]),
        ("claude-sonnet-4.6", "max", ["high", "medium", "low"]),
        ("claude-haiku-4-5", "high", []),
        ("gpt-5.5", "ultra", ["xhigh", "high", "medium", "low"]),
        ("gpt-5.5", "low", []),
        ("a-new-model", "medium", ["low"]),
    ],
)
def test_only_efforts_that_the_model_has_are_below(model, effort, lower):
    assert efforts_below(model, effort) == lower
