import shlex

import pytest

from effortgate import InputError
from effortgate.tracking.harnesses.launching import Order
from effortgate.tracking.harnesses.registry import harness_named, harness_of_program, launcher_of

ORDER = Order("claude-sonnet-5-6", "low", "ID", "code")


def launcher(command):
    return launcher_of(harness_of_program(command[0]))


@pytest.mark.parametrize(
    ("typed", "launched"),
    [
        ("claude -p 'a {model}'", "claude --model claude-sonnet-5-6 --effort low --session-id ID -p 'a {model}'"),
        ("codex -C sub go", "codex -m claude-sonnet-5-6 -c model_reasoning_effort=low --no-daemon -C sub go"),
        ("/opt/gptme -n go", "/opt/gptme -m anthropic/claude-sonnet-5-6 --name ID -n go"),
        ("gptme -m {model} --name {session_id}", "gptme -m anthropic/claude-sonnet-5-6 --name ID"),
        ("gptme --model=local/{model} --name=a-{session_id}", "gptme --model=local/claude-sonnet-5-6 --name=a-ID"),
        ("other {category} {prompt}", "other code {prompt}"),
    ],
)
def test_a_command_gets_the_flags_that_it_lacks(typed, launched):
    command = shlex.split(typed)
    launcher(command).check(command)
    assert launcher(command).build(command, ORDER).arguments == shlex.split(launched)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("codex exec -mgpt-5.5", "sets the model or effort"),
        ("gptme -m openai/gpt-5.5", "sets the model or effort"),
        ("gptme -r", "new session"),
        ("codex resume --last", "new session"),
        ("claude --from-pr 7", "new session"),
        ("claude --bg go", "cannot follow"),
        ("codex exec --cloud go", "cannot follow"),
    ],
)
def test_refused_flags(typed, words):
    with pytest.raises(InputError, match=words):
        launcher(typed.split()).check(typed.split())


@pytest.mark.parametrize("name", ["claude-code", "codex", "gptme"])
@pytest.mark.parametrize("prompt", ["--resume {model}", "resume", "--model=x"])
def test_an_unattended_prompt_stays_text(name, prompt):
    own = harness_named(name).launcher
    command = own.unattended("{prompt}", ["make test"], cost_limit=2)
    own.check(command)
    arguments = own.build(command, ORDER._replace(prompt=prompt)).arguments
    assert arguments[-2:] == ["--", prompt]
    assert own.permission_flags in shlex.join(arguments)
    assert ("2" in arguments) == own.has_cost_limit


def test_claude_code_may_run_each_part_of_the_tests_and_nothing_else():
    command = harness_named("claude-code").launcher.unattended("go", ["cd web && npm test"])
    assert command[command.index("--allowedTools") + 1 : -2] == ["Bash(cd web *)", "Bash(npm test *)"]


def test_an_unknown_harness_has_no_unattended_command():
    with pytest.raises(InputError, match="give its whole command"):
        launcher_of(harness_named("other")).unattended("go", [])
