from datetime import UTC, datetime
from pathlib import Path

import pytest

from effortgate.runner.tasks.commits import commits_with_tests, message_of, patch_ids
from effortgate.runner.tasks.git import Git, TaskError
from effortgate.runner.tasks.mining import project_folder
from repositories import all_bytes, commit, git

PROJECT = Git(Path("project"))


def feature(name, folder=""):
    return commit("project", {f"{folder}{name}.py": name, f"{folder}tests/test_{name}.py": name}, f"Add {name}")


def switch(*arguments):
    git("project", "checkout", "--quiet", *arguments)


def merge(branch, message):
    git("project", "merge", "--quiet", "--no-ff", "--message", message, branch)
    return git("project", "rev-parse", "HEAD")


def test_a_merged_branch_is_one_change_with_all_of_its_messages():
    commit("project", {"README.md": "x"})
    switch("-b", "fix")
    commit("project", {"tests/test_a.py": "a"}, "Show the bug\n\nCo-authored-by: someone")
    switch("main")
    meanwhile = feature("b")
    switch("fix")
    merge("main", "Merge branch 'main' into fix")
    commit("project", {"a.py": "a"}, "Fix the bug")
    switch("main")
    merged = merge("fix", "Merge pull request #7 from someone/fix\n\nFix the bug in a")

    branch, single = commits_with_tests(PROJECT)

    assert (branch.hash, branch.parent, branch.tests, single.hash) == (
        merged,
        meanwhile,
        ("tests/test_a.py",),
        meanwhile,
    )
    assert message_of(PROJECT, branch) == "Fix the bug in a\n\nShow the bug"


def test_a_release_branch_and_a_pull_are_taken_apart():
    commit("project", {"README.md": "x"})
    switch("-b", "stable")
    direct = feature("a")
    switch("-b", "fix")
    feature("b")
    switch("stable")
    request = merge("fix", "Fix b")
    switch("main")
    merge("stable", "Merge branch 'stable'")
    switch("-b", "theirs")
    pulled = {feature("c"), feature("d")}
    switch("main")
    merge("theirs", "Merge branch 'main' of example.invalid:project")
    assert sorted(change.hash for change in commits_with_tests(PROJECT)) == sorted({direct, request, *pulled})


def test_a_commit_picked_from_a_branch_is_known_as_part_of_it():
    commit("project", {"README.md": "x"})
    switch("-b", "both")
    feature("a"), feature("b")
    switch("main")
    merge("both", "Both")
    commit("project", {"a.py": None, "tests/test_a.py": None})
    feature("a"), feature("c")
    other, picked, branch = changes = commits_with_tests(PROJECT)
    ids = patch_ids(PROJECT, changes)
    assert ids[picked.hash] < ids[branch.hash] and not ids[other.hash] & ids[branch.hash]


def test_a_folder_has_its_own_commits_whatever_it_is_called():
    commit("project", {"README.md": "x", "src/tests/test_x.py": "x"})
    feature("a", "web/")
    ours = feature("b", "packages/api-tests/")
    commit("project", {"web/c.py": "c", "packages/api-tests/tests/test_c.py": "c", "packages/api-tests/setup.cfg": "x"})
    commit("project", {"web/d.py": "d", "packages/api-tests/tests/test_d.py": "d"})
    changes = commits_with_tests(PROJECT, "packages/api-tests")
    assert (len(changes), changes[1].hash, changes[1].tests) == (2, ours, ("packages/api-tests/tests/test_b.py",))

    top = Git(Path("project").resolve())
    places = {"": "", "src": "", "web": "web", "web/tests": "web", "packages/api-tests": "packages/api-tests"}
    assert {place: project_folder(top, top.folder / place) for place in places} == places
    assert commits_with_tests(PROJECT, since=datetime(2999, 1, 1, tzinfo=UTC)) == []


def test_a_rust_commit_needs_a_change_to_its_code_and_to_the_tests_beside_it():
    def library(value, tested):
        return {"src/lib.rs": f"fn f() -> u8 {{ {value} }}\n#[test]\nfn t() {{ assert!(f() >= {tested}) }}\n"}

    commit("project", library(1, 0))
    commit("project", library(2, 0))
    commit("project", library(2, 1))
    both = commit("project", library(3, 3))
    assert [change.hash for change in commits_with_tests(PROJECT)] == [both]


def test_a_partial_clone_is_refused_and_not_fetched_into():
    commit("project", {"a.py": "old"})
    feature("a")
    git("project", "config", "uploadpack.allowFilter", "true")
    git(".", "clone", "--quiet", "--filter=blob:none", Path("project").resolve().as_uri(), "partial")
    before, partial = all_bytes("partial"), Git(Path("partial"))

    with pytest.raises(TaskError, match="is a partial clone"):
        commits_with_tests(partial)
    with pytest.raises(TaskError):
        partial.run("cat-file", "blob", "HEAD~:a.py")
    assert all_bytes("partial") == before

    git("partial", "fetch", "--refetch", "--no-filter")
    assert len(commits_with_tests(partial)) == 1


def test_only_new_changes_are_read_a_second_time(monkeypatch):
    commit("project", {"README.md": "x"})
    old = feature("a")
    ids = patch_ids(PROJECT, commits_with_tests(PROJECT))
    new = feature("b")
    compared, run = [], Git.run

    def noting(self, *arguments, given=b"", **options):
        compared.extend(line.split()[0] for line in given.decode().splitlines() if arguments[0] == "diff-tree")
        return run(self, *arguments, given=given, **options)

    monkeypatch.setattr(Git, "run", noting)
    changes = commits_with_tests(PROJECT)

    assert [(one.hash, one.tests) for one in changes] == [(new, ("tests/test_b.py",)), (old, ("tests/test_a.py",))]
    assert patch_ids(PROJECT, changes)[old] == ids[old] != set()
    assert set(compared) == {new}
