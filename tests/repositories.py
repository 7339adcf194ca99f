"""Small git repositories whose tests are shell scripts, which start quickly."""

import os
import subprocess
from pathlib import Path

from effortgate.experiments.replay.tasks import make_task
from effortgate.runner.tasks.git import Change
from support import write

CHECK = 'for file in {tests}; do sh "$file" || exit 1; done'


def git(folder, *arguments, **variables):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | variables
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, env=environment, capture_output=True, check=True)
    return os.fsdecode(done.stdout).strip()


def commit(folder, files, message="Change", day=None):
    """Commit these files, where None removes one. The repository is made if need be."""
    if not Path(folder, ".git").exists():
        Path(folder).mkdir(parents=True, exist_ok=True)
        git(folder, "init", "--quiet", "--initial-branch=main")
    for name, content in files.items():
        if content is None:
            Path(folder, name).unlink()
        else:
            write(Path(folder, name), content)
    git(folder, "add", "--all")
    git(
        folder, "commit", "--quiet", "--message", message, **({"GIT_COMMITTER_DATE": f"{day}T12:00:00Z"} if day else {})
    )
    return git(folder, "rev-parse", "HEAD")


def answer_task(folder="project", before=None, after=None, **settings):
    """A task whose test passes once answer.txt says `right`."""
    folder = Path(folder).resolve()
    start = commit(folder, {"answer.txt": "wrong\n", **(before or {})})
    fix = {"answer.txt": "right\n", "tests/test_answer.sh": "grep -q right answer.txt\n", **(after or {})}
    own = {"id": "answer", "prompt": "Correct it", "tests": ["tests/test_answer.sh"], "check": CHECK}
    return make_task({"repository": folder, "start": start, "solution": commit(folder, fix), **own, **settings})


def all_bytes(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}


def task_from(before, after, **settings):
    """A task whose solution turns these files into those."""
    folder = Path("project").resolve()
    start = commit(folder, before)
    own = {"id": "fix", "prompt": "Fix it", "repository": folder, "start": start, "solution": commit(folder, after)}
    return make_task(own | settings)


def writing(task, files):
    """The changes of an attempt that writes these files."""
    tracked = git(task.repository, "ls-tree", "-r", "--name-only", task.start).splitlines()
    before = {name: git(task.repository, "show", f"{task.start}:{name}").encode() for name in files if name in tracked}
    return [Change(name, before.get(name), text.encode()) for name, text in files.items()]
