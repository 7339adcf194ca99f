"""A tiny repository to replay, and a shell script that stands in for Claude Code."""

import json
import os
import subprocess
from pathlib import Path

import effortgate
from support import BIN, EFFORTGATE, SONNET, write

AGENT = r"""#!/bin/sh
effort=$EFFORTGATE_EFFORT model=$EFFORTGATE_MODEL task=$EFFORTGATE_TAG_TASK
log=$CLAUDE_CONFIG_DIR/projects/work/$EFFORTGATE_SESSION_ID.jsonl
row() {
    mkdir -p "${log%/*}"
    printf '{"type": "assistant", "sessionId": "%s", "timestamp": "%s", "isSidechain": false, %s}\n' \
        "$EFFORTGATE_SESSION_ID" "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$1" >> "$log"
}
reply() {
    n=$((n + 1))
    usage='"usage": {"input_tokens": 0, "output_tokens": 1000}'
    row "\"effort\": \"$effort\", \"message\": {\"id\": \"m$n$EFFORTGATE_SESSION_ID\", \"model\": \"$model\", $usage}"
}
error() {
    content="\"content\": [{\"type\": \"text\", \"text\": \"$1\"}]"
    row "\"isApiErrorMessage\": true, \"message\": {\"id\": \"e\", \"model\": \"<synthetic>\", $content}"
    exit 1
}
solve() { echo 42 > answer.txt; }
once() { mkdir "$NOTES/once-$1" 2>/dev/null; }
echo "$task $effort" >> "$NOTES/started"
eval "$BEHAVIOUR"
echo "$task $effort" >> "$NOTES/finished"
"""
COST = 0.015
"""Of one reply."""
ONLY_HIGH_SOLVES = 'reply; [ "$effort" = high ] && solve'
SOLVES = "reply; solve"
ARGUMENTS = ["replay", "run", "trial", "--tasks", "tasks.toml", "--harness", "claude-code", "--model", SONNET]
ARGUMENTS += ["--control", "high", "--treatment", "low", "--budget", "5", "--seed", "1", "--allow", "../notes"]


class Bench:
    def __init__(self, folder, monkeypatch):
        self.repo, self.notes = folder / "repo", folder / "notes"
        self.notes.mkdir()
        self._monkeypatch = monkeypatch
        write(folder / "bin/claude", AGENT).chmod(0o755)
        monkeypatch.setenv("PATH", os.pathsep.join([str(folder / "bin"), str(BIN), os.defpath]))
        monkeypatch.setenv("NOTES", str(self.notes))
        write(self.repo / "answer.txt", "41\n")
        self.git("init", "-q")
        self.first = self.commit()
        write(self.repo / "answer.txt", "42\n")
        write(self.repo / "tests/test_answer.sh", "grep -qx 42 answer.txt\n")
        self.solution = self.commit()

    def git(self, *arguments):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", "-C", self.repo, *author, *arguments], text=True).strip()

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-qm", "Change")
        return self.git("rev-parse", "HEAD")

    def tasks(self, count, check="grep -qx 42 answer.txt", each=""):
        text = f'version = 1\n[[repository]]\npath = "{self.repo}"\ncheck = {json.dumps(check)}\n'
        task = '[[repository.task]]\nid = "t{}"\nstart = "{}"\nprompt = "A private {{model}} prompt"\n{}\n'
        write("tasks.toml", text + "".join(task.format(number, self.first, each) for number in range(count)))

    def behave(self, behaviour):
        self._monkeypatch.setenv("BEHAVIOUR", behaviour)

    def run(self, behaviour, **options):
        self.behave(behaviour)
        usual = {"tasks": "tasks.toml", "harness": "claude-code", "model": SONNET, "control": "high", "seed": 1}
        return effortgate.replay_run(
            "trial", **usual | {"treatments": "low", "budget": 5, "retry_wait": 0, "allow": ["../notes"]} | options
        )

    def launch(self, behaviour, *more):
        self.behave(behaviour)
        command = [EFFORTGATE, *ARGUMENTS, "--yes", "--json", *more]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def lines(self, name):
        return (self.notes / name).read_text().splitlines() if (self.notes / name).exists() else []


def work_folders():
    return list(Path.home().rglob("work-folders/task-*"))
