"""Settings hold for all work, so advice for several kinds of it must come to one value for each."""

import json
import tomllib

from hypothesis import given
from hypothesis import strategies as st

from effortgate.gates.verdict.advice import advise
from effortgate.gates.verdict.client_settings import client_settings
from support import SONNET
from verdicts import cell

OPUS = "claude-opus-4-6"
CODEX = {"harness": "codex", "model": "gpt-5.5"}


def settings_for(*cells):
    return client_settings(advise(cells))


def as_json(setting):
    return json.loads(f"{{{setting.line}}}")


def test_where_categories_disagree_the_setting_is_safe_and_the_cheaper_arm_gets_a_command():
    setting, command = settings_for(cell("low", "no_worse", category="triage"), cell("low", "worse"))
    assert as_json(setting) == {"modelSettings": {SONNET: {"effortLevel": "high"}}}
    assert setting.instruction.startswith("The verdicts differ between triage, code")
    assert command.line == "claude --effort low"
    assert "for triage alone" in command.instruction


def test_the_safe_setting_is_the_cheapest_that_loses_nothing_anywhere():
    triage = [cell("low", "no_worse", category="triage", cost=0.2), cell("medium", "no_worse", category="triage")]
    setting, command = settings_for(*triage, cell("low", "worse", cost=0.2), cell("medium", "no_worse"))
    assert as_json(setting) == {"modelSettings": {SONNET: {"effortLevel": "medium"}}}
    assert command.line == "claude --effort low"


def test_two_models_share_one_line():
    (setting,) = settings_for(cell("low", "no_worse"), cell("medium", "no_worse", model=OPUS))
    assert as_json(setting) == {"modelSettings": {SONNET: {"effortLevel": "low"}, OPUS: {"effortLevel": "medium"}}}


def test_codex_has_one_effort_for_every_model():
    setting, command = settings_for(
        cell("low", "no_worse", **CODEX), cell("low", "worse", **CODEX | {"model": "gpt-5"})
    )
    assert tomllib.loads(setting.line) == {"model_reasoning_effort": "high"}
    assert "between gpt-5.5, gpt-5" in setting.instruction
    assert all(word in command.line for word in ("codex", "gpt-5.5", "low"))


VERDICTS = st.dictionaries(
    st.tuples(st.sampled_from(["code", "docs", "triage"]), st.integers(0, 1), st.sampled_from(["medium", "low"])),
    st.sampled_from(["no_worse", "better", "worse", "inconclusive"]),
)


@given(VERDICTS, st.sampled_from([("claude-code", SONNET, OPUS), ("codex", "gpt-5.5", "gpt-5")]))
def test_no_key_gets_two_values_and_no_value_is_known_to_be_worse(verdicts, client):
    harness, *models = client
    cells = [
        cell(effort, verdict, category=category, harness=harness, model=models[model], cost=len(effort) / 10)
        for (category, model, effort), verdict in verdicts.items()
    ]
    lines = [setting for setting in settings_for(*cells) if not setting.line.startswith(("claude ", "codex "))]
    assert len(lines) <= 1
    for setting in lines:
        if harness == "codex":
            efforts = dict.fromkeys(models, tomllib.loads(setting.line)["model_reasoning_effort"])
        else:
            efforts = {model: one["effortLevel"] for model, one in as_json(setting)["modelSettings"].items()}
        assert not [one for one in cells if one.verdict == "worse" and efforts.get(one.model) == one.treatment]
