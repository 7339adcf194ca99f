"""What a cluster sends to a worker, and what happens without one."""

import subprocess
import sys
from pathlib import Path

import pytest

import effortgate
from effortgate.runner.cluster import checkouts
from effortgate.runner.tasks.git import Git, make_repository
from repositories import answer_task, commit, git
from support import write


def send(task, stand_in):
    wanted = checkouts.lacking(stand_in, checkouts.manifests_of(task))
    checkouts.store_packs(stand_in, checkouts.packs_of(task.repository, wanted))
    return wanted


def test_a_worker_gets_a_tasks_two_commits_with_their_submodules_once_and_nothing_else(tmp_path):
    commit("library", {"part.txt": "part"})
    commit("project", {".gitignore": ".env\n", "key.txt": "an old SECRET"})
    commit("project", {"key.txt": "removed"})
    git("project", "submodule", "--quiet", "add", str(Path("library").resolve()), "vendor")
    write("project/.env", "SECRET")
    task = answer_task()
    git("project", "branch", "named", task.start)
    commit("project", {"later.txt": "a later SECRET"})
    [sent] = checkouts.with_full_hashes([task.model_copy(update={"start": "named"})])
    assert sent == task

    stand_in = tmp_path / "stand-in"
    assert send(task, stand_in).keys() == {"", "vendor"}
    assert send(task, stand_in) == {}
    assert b"SECRET" not in Git(stand_in).run("cat-file", "--batch", "--batch-all-objects")
    make_repository(Git(stand_in), task.solution, tmp_path / "fresh")
    assert [(tmp_path / "fresh" / name).read_text().strip() for name in ("answer.txt", "vendor/part.txt")] == [
        "right",
        "part",
    ]


def test_an_empty_address_starts_no_cluster():
    with pytest.raises(effortgate.InputError, match="address of a Dask scheduler"):
        effortgate.tune(budget=1, cluster=" ")


def test_without_dask_a_cluster_is_refused_and_nothing_else_needs_it():
    script = """import sys
sys.modules["distributed"] = sys.modules["dask"] = None
import effortgate
effortgate.replay_run("a", tasks="t", control="high", treatments="low", budget=1, cluster="tcp://127.0.0.1:1")"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: --cluster needs Dask" in done.stderr
