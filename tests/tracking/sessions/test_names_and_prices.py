import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

import effortgate
from effortgate.tracking.basics.names import canonical_model
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Settings, load_settings
from support import at, only_session, reply, write


@pytest.mark.parametrize(
    ("found", "canonical"),
    [
        ("claude-sonnet-4-5-20250929", "claude-sonnet-4-5"),
        ("claude-sonnet-4-5[1m]", "claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4-5", "claude-sonnet-4-5"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
        ("claude-3-5-sonnet-20240620", "claude-3-5-sonnet-20240620"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13"),
        ("openrouter/z-ai/glm-5@z-ai", "openrouter/z-ai/glm-5@z-ai"),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("bedrock/converse/eu.anthropic.claude-opus-4-6-v1:0", "claude-opus-4-6"),
        ("vertex_ai/claude-opus-4-6@default", "claude-opus-4-6"),
        ("vertex_ai/claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet-20241022"),
        ("azure/gpt-5.5", "gpt-5.5"),
        ("claude-v1", "claude-v1"),
        ("house-model-v1", "house-model-v1"),
        ("sonnet", "sonnet"),
        ("opus", "claude-opus-4-7"),
        ("unknown", None),
    ],
)
def test_model_names(found, canonical):
    assert canonical_model(found, {"opus": "claude-opus-4-7"}) == canonical


@given(
    st.text("ab@:/%", min_size=1, max_size=8) | st.just("m@high"),
    st.sampled_from([None, "high", "none", "ultra", "20250929"]),
)
def test_arm_names_round_trip(model, effort):
    assert Arm.parse(Arm("h", model, effort).name) == Arm("h", model, effort)


def test_a_provider_after_an_at_sign_is_not_an_effort():
    assert Arm.parse("gptme:openrouter/z-ai/glm-5@z-ai") == Arm("gptme", "openrouter/z-ai/glm-5@z-ai")
    assert Arm.parse("gptme:openrouter/z-ai/glm-5@z-ai@low").effort == "low"


def test_each_call_is_priced_as_genai_prices_would():
    rows, expected = [], 0
    for index, (model, read) in enumerate(
        [("claude-sonnet-4-5", 150_000), ("claude-sonnet-4-5", 250_000), ("claude-opus-4-7", 10)] * 2
    ):
        usage = {
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": 900,
            "cache_creation": {"ephemeral_1h_input_tokens": 400},
        }
        rows.append(reply("s", f"m{index}", model=model, usage=usage))
        counts = genai_prices.Usage(
            input_tokens=read + 1000,
            output_tokens=10,
            cache_read_tokens=read,
            cache_write_tokens=900,
            cache_write_1h_tokens=400,
        )
        expected += float(genai_prices.calc_price(counts, model, genai_request_timestamp=at()).total_price)
    assert effortgate.log(transcript=write("s.jsonl", rows)).cost_usd == pytest.approx(expected)


def test_an_unknown_price_is_null_until_the_settings_give_one(configure):
    effortgate.import_(write("s.jsonl", [reply("s", "m1"), reply("s", "m2", model="house-model")]))
    assert only_session().cost_usd is None
    configure("[prices.house-model]\ninput = 1000\noutput = 0\n[prices.claude-sonnet-4-6]\ninput = 0\noutput = 1000")
    assert only_session().cost_usd == pytest.approx(0.11)


def test_the_template_holds_the_defaults():
    assert load_settings(effortgate.init()) == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[routing]\n\ndecay = 7", r"effortgate.toml:3: bad setting routing.decay: .*<= 1"),
        ("[routing]\ndecya = 1", r"effortgate.toml:2: bad setting routing.decya: there is no such setting"),
        ("[guard]\nmax_divergence = nan", r"effortgate.toml:2: bad setting guard.max_divergence"),
        ("[routing]\n\npolicy = 'greedy'", r"effortgate.toml:3: bad setting routing.policy: .*one of pooled, beta"),
        ("\n[routing\n", r"effortgate.toml:2: not valid TOML"),
        ('[routing]\narms = ["nonsense"]', r"harness:model"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(text, message, configure):
    configure(text)
    with pytest.raises(effortgate.InputError, match=message):
        effortgate.sessions()


def test_settings_and_names_read_as_people_type_them(configure, home):
    configure('[routing]\npolicy = "Beta"\ndecay = "0.9"')
    routing = load_settings(home / "effortgate.toml").routing
    assert (routing.policy, routing.decay) == ("beta", 0.9)
    session = effortgate.log(harness="ｃｏｄｅｘ", model="ｇｐｔ-５", effort="ｌｏｗ")
    assert session.arm == "codex:gpt-5@low"


@pytest.mark.parametrize(
    ("model", "effort", "qualified"),
    [("claude-sonnet-5-6", "high", True), ("claude-sonnet-5-6", "medium", False), ("claude-unheard-of", "high", True)],
)
def test_a_default_effort_is_known_by_model_or_not_at_all(model, effort, qualified):
    assert effortgate.log(harness="claude-code", model=model, effort=effort).arm.endswith(f"@{effort}") == qualified
