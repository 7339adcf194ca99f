import shlex

import pytest

from effortgate import InputError
from effortgate.tracking.harnesses.commands import Order
from effortgate.tracking.harnesses.registry import GENERIC, harness_named, harness_of_program

ORDER = Order("claude-sonnet-5-6", "low", "ID", "code")


def harness_of(command):
    return harness_of_program(command[0]) or GENERIC


@pytest.mark.parametrize(
    ("typed", "launched"),
    [
        ("claude -p 'a {model}'", "claude --model claude-sonnet-5-6 --effort low --session-id ID -p 'a {model}'"),
        ("codex -C sub go", "codex -m claude-sonnet-5-6 -c model_reasoning_effort=low --no-daemon -C sub go"),
        ("/opt/gptme -n go", "/opt/gptme -m anthropic/claude-sonnet-5-6 --name ID -n go"),
        ("gptme -m {model} --name {session_id}", "gptme -m anthropic/claude-sonnet-5-6 --name ID"),
        ("gptme --model=local/{model} --name=a-{session_id}", "gptme --model=local/claude-sonnet-5-6 --name=a-ID"),
        ("codex review go", "codex -m claude-sonnet-5-6 -c model_reasoning_effort=low review go"),
        ("pi -p go", "pi --model claude-sonnet-5-6 --thinking low --session-id ID -p go"),
        ("opencode run go", "opencode run -m anthropic/claude-sonnet-5-6 --variant low --title 'effortgate ID' go"),
        ("opencode run --title a go", "opencode run -m anthropic/claude-sonnet-5-6 --variant low '--title=a ID' go"),
        ("copilot -p go", "copilot --model claude-sonnet-5-6 --reasoning-effort low --session-id ID -p go"),
        ("other {category} {prompt}", "other code {prompt}"),
    ],
)
def test_a_command_gets_the_flags_that_it_lacks(typed, launched):
    command = shlex.split(typed)
    harness_of(command).check_command(command)
    assert harness_of(command).build_command(command, ORDER).arguments == shlex.split(launched)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("codex exec -mgpt-5.5", "sets the model or effort"),
        ("gptme -m openai/gpt-5.5", "sets the model or effort"),
        ("pi --thinking high", "sets the model or effort"),
        ("opencode run --variant high", "sets the model or effort"),
        ("copilot --effort high", "sets the model or effort"),
        ("pi -c", "new session"),
        ("opencode run -s ses_1", "new session"),
        ("copilot --continue", "new session"),
        ("opencode", "use `opencode run`"),
        ("gptme -r", "new session"),
        ("codex resume --last", "new session"),
        ("claude --from-pr 7", "new session"),
        ("claude --bg go", "cannot follow"),
        ("codex exec --cloud go", "cannot follow"),
    ],
)
def test_refused_flags(typed, words):
    with pytest.raises(InputError, match=words):
        harness_of(typed.split()).check_command(typed.split())


@pytest.mark.parametrize("name", ["claude-code", "codex", "gptme", "pi", "opencode", "copilot"])
@pytest.mark.parametrize("prompt", ["--resume {model}", "resume", "--model=x"])
def test_an_unattended_prompt_stays_text(name, prompt):
    own = harness_named(name)
    command = own.unattended_command("{prompt}", ["make test"], cost_limit=2)
    own.check_command(command)
    arguments = own.build_command(command, ORDER._replace(prompt=prompt)).arguments
    assert arguments[-1] == f"--prompt={prompt}" if name == "copilot" else arguments[-2:] == ["--", prompt]
    assert ("2" in arguments) == (name == "claude-code")


@pytest.mark.parametrize("name", ["claude-code", "codex", "gptme"])
def test_an_unattended_command_has_the_permissions_that_the_advice_names(name):
    own = harness_named(name)
    assert own.permission_flags in shlex.join(own.unattended_command("go", ["make test"]))


def test_claude_code_may_run_each_part_of_the_tests_and_nothing_else():
    command = harness_named("claude-code").unattended_command("go", ["cd web && npm test"])
    assert command[command.index("--allowedTools") + 1 : -2] == ["Bash(cd web *)", "Bash(npm test *)"]


def test_an_unknown_harness_has_no_unattended_command():
    with pytest.raises(InputError, match="give its whole command"):
        harness_named("other").unattended_command("go", [])


@pytest.mark.parametrize(
    ("name", "model", "typed"),
    [
        ("claude-code", None, "claude --effort low"),
        ("claude-code", "a; b", "claude --model 'a; b' --effort low"),
        ("codex", "gpt-5.5", "codex -m gpt-5.5 -c model_reasoning_effort=low"),
        ("gptme", "gpt-5.5", "GPTME_THINKING_EFFORT=low gptme -m openai/gpt-5.5"),
        ("other", "m", None),
    ],
)
def test_the_command_for_one_session(name, model, typed):
    assert harness_named(name).command_line(model, "low") == typed


def test_the_efforts_of_several_models_share_one_setting():
    lines = harness_named("claude-code").lines_for_settings({"a": "low", "b": "high"}, "b")
    assert [found.line for found in lines] == [
        '"model": "b"',
        '"modelSettings": {"a": {"effortLevel": "low"}, "b": {"effortLevel": "high"}}',
    ]
