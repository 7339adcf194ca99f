import json
import os
from pathlib import Path

import pytest

from effortgate import InputError
from effortgate.gates.replay.proposal import Habits, treatments_for
from effortgate.gates.spend import Expense
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Settings
from support import write

OPUS, SONNET = "claude-opus-5-6", "claude-sonnet-5-6"


@pytest.fixture(autouse=True)
def no_client(monkeypatch):
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    monkeypatch.delenv("ANTHROPIC_MODEL", raising=False)


def spent(usd, model=OPUS, effort="high", folder="shop", harness="claude-code", **more):
    return Expense(harness, model, effort, project=str(Path(folder).absolute()), cost_usd=usd, **more)


def control(*expenses, given=None, client=None, places=("shop",)):
    arm, source = Habits(expenses, Settings(), [Path(one).resolve() for one in places], client).control(given)
    return arm.name, source.removeprefix("the control: ")


def claude_settings(path=None, **values):
    write(path or Path(os.environ["CLAUDE_CONFIG_DIR"], "settings.json"), json.dumps(values))


def test_the_control_takes_most_money_in_this_project_and_not_most_sessions():
    expenses = [spent(3), spent(3, folder="shop/src"), *[spent(1, SONNET)] * 5, spent(90, SONNET, folder="shop-two")]
    assert control(*expenses) == (f"claude-code:{OPUS}@high", "you spend most on it here, $6.00 of $11.00")


def test_a_folder_of_a_monorepo_comes_before_its_checkout_and_that_before_other_projects():
    expenses = [spent(1, effort="low", folder="shop/api"), spent(2, effort="medium"), spent(4, folder="other")]
    found = [control(*expenses[n:], places=("shop/api", "shop")) for n in range(3)]
    assert [name.partition("@")[2] for name, _ in found] == ["low", "medium", "high"]
    assert found[2][1].startswith("you spend most on it elsewhere")


def test_a_project_is_known_through_a_link():
    Path("shop").mkdir()
    Path("link").symlink_to("shop")
    assert control(spent(1, SONNET, folder="link"), spent(5, folder="other"))[0] == f"claude-code:{SONNET}@high"


@pytest.mark.parametrize(
    "dearer",
    [{"assignment": "replay-1"}, {"model": "mixed"}, {"effort": "mixed"}, {"model": "opus"}, {"harness": "my-agent"}],
    ids=str,
)
def test_what_is_no_daily_work_on_one_arm_that_can_be_started_is_passed_over(dearer):
    assert control(spent(1, SONNET), spent(9, **dearer))[0] == f"claude-code:{SONNET}@high"


def test_an_unrecorded_effort_is_the_models_default():
    assert control(spent(2, effort=None), spent(2, effort="medium"), spent(3))[0] == f"claude-code:{OPUS}@medium"


def test_the_users_own_command_decides_the_client():
    expenses = spent(9), spent(1, "gpt-5.5", harness="codex")
    assert control(*expenses, client=harness_named("codex"))[0] == "codex:gpt-5.5@high"


def test_without_logs_the_control_is_the_clients_setting_and_the_projects_own_comes_first():
    claude_settings(model="opus[1m]", effortLevel="high", modelSettings={SONNET: {"effortLevel": "xhigh"}})
    assert control() == (f"claude-code:{OPUS}@medium", "there are no logs yet, and Claude Code is set to it")
    claude_settings("shop/.claude/settings.local.json", model="sonnet")
    assert control()[0] == f"claude-code:{SONNET}@xhigh"


def test_a_chosen_model_comes_before_a_client_that_is_only_installed():
    write("bin/claude", "#!/bin/sh\n").chmod(0o755)
    assert control()[0] == f"claude-code:{OPUS}@medium"
    write(Path(os.environ["CODEX_HOME"], "config.toml"), 'model = "gpt-5.5"\nmodel_reasoning_effort = "xhigh"\n')
    assert control()[0] == "codex:gpt-5.5@xhigh"


def test_with_nothing_to_go_by_it_asks_for_the_control():
    with pytest.raises(InputError, match="name it with --control"):
        control()


@pytest.mark.parametrize(
    ("given", "arm"),
    [
        (f"{SONNET}@max", f"claude-code:{SONNET}@max"),
        (SONNET, f"claude-code:{SONNET}@medium"),
        (f"{OPUS}@high", f"pi:{OPUS}@high"),
        (f"gptme:{OPUS}", f"gptme:{OPUS}"),
        ("claude-haiku-4-5", "claude-code:claude-haiku-4-5"),
        ("gpt-5.5@high", "codex:gpt-5.5@high"),
    ],
)
def test_a_given_control_gets_the_harness_and_the_effort_that_it_runs_with(given, arm):
    assert control(spent(1, harness="pi"), given=given)[0] == arm


@pytest.mark.parametrize(
    ("of", "arms"),
    [
        (f"{OPUS}@high", f"{OPUS}@medium {OPUS}@low {SONNET}@high {SONNET}@medium {SONNET}@low"),
        (f"{OPUS}@low", f"{SONNET}@high {SONNET}@medium {SONNET}@low"),
        (
            f"{OPUS}@xhigh",
            f"{OPUS}@high {OPUS}@medium {OPUS}@low {SONNET}@xhigh {SONNET}@high {SONNET}@medium {SONNET}@low",
        ),
        ("qwen-coder@high", "qwen-coder@medium qwen-coder@low"),
        ("gpt-6-luna", "gpt-6-luna@medium gpt-6-luna@low"),
    ],
)
def test_the_treatments_are_lower_efforts_and_the_next_cheaper_model(of, arms):
    proposed = treatments_for(Arm.parse(f"pi:{of}"), [], Settings())
    assert [one.arm.name for one in proposed] == [f"pi:{arm}" for arm in arms.split()]


def test_given_treatments_replace_those_and_the_cheapest_arm_needs_some():
    cheapest = Arm("claude-code", "claude-haiku-5-5", "low")
    assert treatments_for(cheapest, ["codex:gpt-6-luna@low"], Settings()) == [
        (Arm("codex", "gpt-6-luna", "low"), "from --treatment")
    ]
    with pytest.raises(InputError, match="name one with --treatment"):
        treatments_for(cheapest, [], Settings())
