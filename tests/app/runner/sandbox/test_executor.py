"""What a confined command can reach, with layers and, as under an older bubblewrap, without."""

import json
import os
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from effortgate.runner.sandbox import bubblewrap
from effortgate.runner.sandbox.clients import keep_logs
from effortgate.runner.sandbox.executor import Sandbox, SandboxError, executor_for
from effortgate.runner.tasks.folders import exchange_of, prepared_folder, run_shell, scratch_folder
from effortgate.runner.tasks.git import TaskError
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.harnesses.registry import harness_named
from repositories import all_bytes, answer_task, git
from support import eventually, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bubblewrap")]
CLAUDE_CODE = harness_named("claude-code")


def replace_bubblewrap(tmp_path, monkeypatch, script):
    """The real one, behind a script that may refuse."""
    write(tmp_path / "bin/bwrap", f'#!/bin/sh\n{script}\nexec {shutil.which("bwrap")} "$@"\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(params=["layers", "no layers"])
def has_layers(request, tmp_path, monkeypatch):
    if request.param == "no layers":
        replace_bubblewrap(tmp_path, monkeypatch, 'case "$*" in *--overlay*) echo Unknown option >&2; exit 1;; esac')
    with scratch_folder() as scratch:
        can_layer = bubblewrap._can_layer(Path.cwd(), scratch.parent)
    if request.param == "layers" and not can_layer:
        pytest.skip("layers need bubblewrap 0.11, and a file system that allows them")
    return can_layer


class Inside:
    def __init__(self, sandbox, folder):
        self.sandbox, self.folder = sandbox, folder

    def __call__(self, script):
        return run_shell(script, self.folder, os.environ, 60, self.sandbox).output


@contextmanager
def inside(task, *allowed):
    sandbox = Sandbox(allowed, [Home.find().store])
    with prepared_folder(task, os.environ, sandbox, with_tests=True) as folder:
        yield Inside(sandbox, folder)


def test_no_solution_and_no_credential_can_be_read_and_all_else_can(has_layers, tmp_path, home):
    task = answer_task()
    user = Path.home()
    git(task.repository, "worktree", "add", "--quiet", user / "other-tree")
    git(user, "clone", "--quiet", task.repository, "remote")
    git(task.repository, "remote", "add", "origin", user / "remote")
    write(task.repository / "node_modules/left-pad/index.js", "open")
    hidden = [task.repository / "answer.txt", user / "other-tree/answer.txt", user / "remote/answer.txt"]
    planted = [home / "mlruns/replays/r/a.diff", user / ".ssh/id", user / ".netrc", user / ".aws/credentials"]
    planted += [task.repository / name for name in ("dist/built.js", "node_modules/.cache/built.js")]
    planted += [tmp_path / "claude" / name for name in ("projects/p/s.jsonl", "file-history/f", ".credentials.json")]
    planted += [tmp_path / "codex" / name for name in ("sessions/r.jsonl", "memories_1.sqlite", "auth.json")]
    shown = [user / "notes.txt", tmp_path / "claude/CLAUDE.md", tmp_path / "claude/skills/s/SKILL.md"]
    shown += [tmp_path / "codex/config.toml", task.repository / "node_modules/left-pad/index.js"]
    with scratch_folder() as of_another:
        hidden += [write(path, "right") for path in (*planted, of_another / "answer.txt")]
        for path in shown:
            write(path, "open")
        with inside(task) as run:
            assert run(f"grep -l right {' '.join(map(str, hidden))} 2>/dev/null") == ""
            assert run(f"grep -l open {' '.join(map(str, shown))}").splitlines() == list(map(str, shown))
            assert (
                run("pwd; cat answer.txt; git status --short") == f"{task.repository}\nwrong\nA  tests/test_answer.sh"
            )


def test_a_tool_can_use_its_usual_folder_among_the_temporary_files(has_layers, tmp_path, monkeypatch):
    earlier = write(tmp_path / "temporary/pytest-of-me/pytest-0", "theirs")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    with inside(answer_task()) as run:
        assert run('mkdir -p "$TMPDIR/pytest-of-me/pytest-1" && echo made') == "made"
    assert list((tmp_path / "temporary").rglob("*")) == [earlier.parent, earlier]


def test_only_writes_to_the_work_folder_and_what_is_allowed_last(has_layers, tmp_path):
    task = answer_task()
    user, allowed = Path.home(), write(tmp_path / "allowed/file", "")
    owned = [user / ".bashrc", tmp_path / "claude/settings.json", task.repository / ".venv/pyvenv.cfg"]
    for path in owned:
        write(path, "theirs")
    new = [user / "new", user / ".cache/go-build/new", Path(f"/tmp/{tmp_path.name}-{os.getpid()}")]
    before = all_bytes(task.repository)
    with inside(task, allowed.parent) as run:
        run("".join(f"mkdir -p {path.parent}; echo ours > {path}; " for path in [*owned, *new, allowed, Path("mine")]))
        assert run(f"cat {' '.join(map(str, new))}").split() == ["ours"] * 3, "a later command sees what a setup wrote"
        assert run("cat .venv/pyvenv.cfg") == ("ours" if has_layers else "theirs")
        assert (run.folder / "mine").read_text() == allowed.read_text() == "ours\n"
    with inside(task) as run:
        assert run(f"cat {' '.join(map(str, new))} 2>/dev/null") == ""
    assert [path.read_text() for path in owned] == ["theirs"] * 3
    assert not any(path.exists() for path in new)
    assert all_bytes(task.repository) == before


@pytest.mark.parametrize("place", ["in the checkout", "on the PATH", "among the tools"])
def test_an_installed_copy_of_the_project_is_hidden(has_layers, place, tmp_path, monkeypatch):
    task = answer_task()
    prefix = {
        "in the checkout": task.repository / ".venv",
        "on the PATH": tmp_path / "conda",
        "among the tools": Path.home() / ".local/share/uv/tools/shop",
    }[place]
    monkeypatch.setenv("PATH", f"{tmp_path / 'conda/bin'}{os.pathsep}{os.environ['PATH']}")
    packages = prefix / "lib/python3.11/site-packages"
    write(prefix / "pyvenv.cfg", "")
    own = ["shop/__init__.py", "shop/prices.py", "shop_cli.py", "acme/shop/__init__.py"]
    write(packages / "shop-1.dist-info/direct_url.json", json.dumps({"url": task.repository.as_uri(), "dir_info": {}}))
    write(packages / "shop-1.dist-info/RECORD", [f"{name},," for name in (*own, "../../../bin/shop")])
    for name in own:
        write(packages / name, "solved")
    write(packages / "other/prices.py", "another's")
    write(packages / "acme/core/__init__.py", "another's")
    with inside(task) as run:
        assert run(f"grep -rhE 'solved|another' {packages}").split() == ["another's"] * 2


def test_jests_cache_of_the_checkouts_source_is_hidden(has_layers, tmp_path, monkeypatch):
    cached = write(tmp_path / "temporary/jest_rs/jest-transform-cache-1/prices_2", "solved")
    other = write(tmp_path / "temporary/other", "open")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    with inside(answer_task()) as run:
        assert run(f"cat {cached} {other} 2>/dev/null") == "open"


def test_a_version_managers_programs_run_from_the_hidden_runtime_folder(has_layers, tmp_path, monkeypatch):
    program = write(tmp_path / "runtime/shells/1/bin/managed-tool", "#!/bin/sh\necho ran\n")
    program.chmod(0o755)
    private = write(tmp_path / "runtime/keyring", "secret")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "runtime"))
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    with inside(answer_task()) as run:
        assert run(f"managed-tool; cat {private} 2>/dev/null") == "ran"


def test_the_agents_log_and_a_renewed_login_come_out_and_nothing_else(tmp_path):
    claude = tmp_path / "claude"
    login, earlier = write(claude / ".credentials.json", '{"token": 1}'), write(claude / "projects/p/old.jsonl", "old")
    with inside(answer_task()) as run:
        run.sandbox.admit(run.folder, CLAUDE_CODE)
        run(f"""cd {claude}; mkdir -p projects/p/memory; echo new | tee projects/p/new.jsonl projects/p/old.jsonl \
            projects/p/memory/M.md; ln -s {earlier} projects/p/link.jsonl; sed -i s/1/2/ .credentials.json""")
        keep_logs(run.folder, os.environ)
        assert login.read_text() == '{"token": 2}'
        login.write_text('{"token": 3}')  # as another attempt renews it
        assert run(f"cat {login}; echo {{}} > {login}") == '{"token": 3}'
    kept = {path.name: path.read_text() for path in claude.rglob("*") if path.is_file()}
    assert kept == {"old.jsonl": "old", "new.jsonl": "new\n", ".credentials.json": '{"token": 3}'}


def test_a_cloud_login_is_open_only_to_a_client_that_is_set_to_use_it(monkeypatch):
    write(Path.home() / ".aws/credentials", "key")
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    with inside(answer_task()) as run:
        assert run("ls ~/.aws") == ""
        run.sandbox.admit(run.folder, CLAUDE_CODE)
        assert run("cat ~/.aws/credentials") == "key"


def test_a_command_that_is_stopped_has_time_to_write_its_bill():
    with inside(answer_task()) as run:
        ready, bill = (exchange_of(run.folder) / name for name in ("ready", "bill"))
        threading.Thread(target=lambda: (eventually(ready.exists), run.sandbox.stop())).start()
        script = f"trap 'sleep 0.2; touch {bill}; exit' TERM; touch {ready}; while :; do sleep 0.05; done"
        assert run.sandbox.run(["sh", "-c", script], run.folder, os.environ).cause == "signal"
        assert bill.exists()


def test_a_sandbox_that_cannot_be_made_is_no_failed_check(tmp_path):
    gone = write(tmp_path / "gone", "")
    with inside(answer_task(), gone) as run:
        assert run.sandbox.run(["no-such-program"], run.folder, os.environ, stderr=-3).exit_status == 127
        gone.unlink()
        with pytest.raises(TaskError, match="its sandbox could not be made"):
            run("true")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "apt install bubblewrap.*--no-sandbox"),
        ("echo No permissions to create new namespace >&2; exit 1", "No permissions.*--no-sandbox"),
        ("[ $3 != --unshare-net ] || exit 1", "Codex's own sandbox cannot start"),
    ],
)
def test_it_is_proven_before_use(tmp_path, monkeypatch, script, said):
    task = answer_task()
    if script:
        replace_bubblewrap(tmp_path, monkeypatch, script)
    else:
        monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match=said):
        executor_for(True, [], [task.repository], Home.find(), harness_named("codex"))
    assert not executor_for(False, [], [task.repository], Home.find()).confines


@pytest.mark.parametrize("path", ["project", "project/answer.txt", "project/.git/objects", "missing"])
def test_allow_opens_no_solution(path):
    with pytest.raises(InputError, match="--allow cannot open it"):
        executor_for(True, [path], [answer_task().repository], Home.find())
