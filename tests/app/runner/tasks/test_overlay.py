"""Arms that are git refs: what each attempt's folder gets, and what is refused before anything is spent."""

import os
from pathlib import Path

import pytest

import effortgate
from effortgate.runner.executor import Executor
from effortgate.runner.tasks.folders import followed, prepared_folder
from effortgate.runner.tasks.overlay import read_overlays
from effortgate.runner.tasks.task_file import write_tasks
from effortgate.tracking.basics.errors import InputError
from repositories import all_bytes, answer_task, commit, git
from support import write

PATHS = ["CLAUDE.md", "./.claude/"]


@pytest.fixture
def task():
    made = answer_task(before={"CLAUDE.md": "ancient", ".claude/ancient.md": "x", ".gitignore": "*.sh.off\n"})
    commit("project", {"CLAUDE.md": "today", ".claude/ancient.md": None, ".claude/a rule.md": "today"})
    git("project", "checkout", "--quiet", "-b", "change")
    write("project/.claude/hook.sh", "true").chmod(0o755)
    commit("project", {"CLAUDE.md": None, ".claude/a rule.md": "changed", "answer.txt": "not overlaid"})
    return made


@pytest.mark.parametrize(
    ("ref", "files"),
    [
        ("main", {"CLAUDE.md": "today", ".claude/a rule.md": "today"}),
        ("HEAD", {".claude/a rule.md": "changed", ".claude/hook.sh": "true"}),
    ],
)
def test_those_paths_are_the_refs_and_all_else_is_the_tasks(task, ref, files):
    before = all_bytes("project")
    overlay = read_overlays(PATHS, ["main", "HEAD"], [task])[ref][task.repository]
    with prepared_folder(task, os.environ, Executor(), with_tests=False, overlay=overlay) as folder:
        found = [path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts]
        own = {"answer.txt": "wrong\n", ".gitignore": "*.sh.off\n"}
        assert {str(path.relative_to(folder)): path.read_text() for path in found} == files | own
        assert os.access(folder / ".claude/hook.sh", os.X_OK) == (ref == "HEAD")
        assert git(folder, "status", "--porcelain") == ""
        copy = followed(folder)
        assert copy.changes(copy.snapshot()) == []
    assert all_bytes("project") == before


@pytest.mark.parametrize(
    ("paths", "refs", "cause"),
    [
        (PATHS, ["mian", "HEAD"], "has no ref 'mian'"),
        (PATHS, ["base", "HEAD"], "did you mean origin/base"),
        (PATHS, ["change", "HEAD"], "are the same in .claude, CLAUDE.md"),
        (["claude.md"], ["main", "HEAD"], "none of main, HEAD has claude.md"),
        *(([path], ["main", "HEAD"], "inside the repository") for path in (".", "/etc", "a/../..", ".git/config")),
    ],
)
def test_what_would_compare_nothing_is_refused(task, paths, refs, cause):
    git("project", "update-ref", "refs/remotes/origin/base", "main")
    with pytest.raises(InputError, match=cause):
        read_overlays(paths, refs, [task])


def test_what_the_arms_would_not_show_is_warned_of(task, caplog):
    Path("project/CLAUDE.md").symlink_to("AGENTS.md")
    commit("project", {"AGENTS.md": "x"})
    write("project/.claude/a rule.md", "not committed")
    read_overlays([*PATHS, "typo", "answer.txt"], ["main", "HEAD"], [task])
    for doubt in ("has typo", "is a link to AGENTS.md", "not committed", "solutions of 1 task change those paths"):
        assert doubt in caplog.text


def test_a_ref_whose_files_have_changed_does_not_get_the_old_result(task):
    write_tasks(Path("tasks.toml"), [task])
    arms = {"harness": "my-agent", "model": "m", "vary": "rules", "control": "main", "treatments": "HEAD"}

    def replay(**options):
        usual = {"tasks": "tasks.toml", "budget": 1, "overlay": PATHS, "sandbox": False}
        return effortgate.replay_run("trial", command=["no-such-agent", "{prompt}"], **usual | arms | options)

    with pytest.raises(InputError, match="give --vary a name"):
        replay(vary="effort")
    replay()
    assert effortgate.experiment_show("trial").overlay == [".claude", "CLAUDE.md"]
    commit("project", {"README.md": "another path"})
    replay(dry_run=True)
    with pytest.raises(InputError, match=r"was started with --overlay \.claude, CLAUDE\.md"):
        replay(overlay=".claude")
    commit("project", {"CLAUDE.md": "again"})
    with pytest.raises(InputError, match=r"HEAD has other files in .* use a new name"):
        replay()
