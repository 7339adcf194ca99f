"""The manual's workflow fails a change to CLAUDE.md that makes the real Claude Code worse."""

import json
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

from clients.mock_api import Step
from clients.pinned import CLAUDE_CODE
from repositories import commit, git

MANUAL = Path(__file__).parents[2] / "docs/replay.md"
TASKS = 9


def test_worse_instructions_fail_the_check(machine, api):
    start = git(machine.repo, "rev-parse", "HEAD")
    task = f'[[repository.task]]\nid = "t{{0}}"\nstart = "{start}"\nprompt = "Fix the answer. CASE:t{{0}}"\n'
    tasks = 'version = 1\n[[repository]]\npath = "."\ncheck = "make test"\n' + "".join(map(task.format, range(TASKS)))
    base = commit(machine.repo, {"CLAUDE.md": "BE-THOROUGH", "tasks.toml": tasks})
    git(machine.repo, "update-ref", "refs/remotes/origin/main", base)
    commit(machine.repo, {"CLAUDE.md": None, ".claude/rules/lazy.md": "BE-LAZY"})

    api.scripts |= {f"t{number}": [Step()] for number in range(TASKS)}
    receive, told = api.receive, set()

    def follow_the_instructions(body):
        request, step = receive(body)
        if request.script == "side":
            return request, step
        words = tuple(word for word in ("BE-THOROUGH", "BE-LAZY") if word in json.dumps(body))
        told.add(words)
        steps = [*CLAUDE_CODE.fix(), Step()] if words == ("BE-THOROUGH",) else [Step()]
        return request, steps[min(json.dumps(body).count('"type": "tool_result"'), len(steps) - 1)]

    api.receive = follow_the_instructions
    (workflow,) = [token.content for token in MarkdownIt().parse(MANUAL.read_text()) if "workflows/" in token.info]
    steps = [step["run"] for step in yaml.safe_load(workflow)["jobs"]["replay"]["steps"] if "env" in step]
    replayed = machine.call("bash", "-ec", steps[0], env={"GITHUB_BASE_REF": "main"})
    assert replayed.returncode == 4, replayed.stderr
    assert told == {("BE-THOROUGH",), ("BE-LAZY",)}
    machine.call("bash", "-ec", steps[1].partition("&&")[0]).check_returncode()
    assert (machine.repo / "report.md").read_text().startswith("## HEAD is worse than origin/main")
