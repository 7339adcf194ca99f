"""`run` is not fooled by the ordinary mistakes."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import effortgate
from support import EFFORTGATE, PARENT, SONNET, eventually, only_session, write

LOW = f"{PARENT}@low"
GPTME = f"gptme:{SONNET}@low"
CODEX = "codex:gpt-5.5@low"
DETACH = "env -i setsid sh -c 'echo $$ > child.pid; exec sleep 60' >/dev/null 2>&1 & until [ -s child.pid ]; do :; done"
pytestmark = pytest.mark.usefixtures("agents")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")


@pytest.fixture
def run(monkeypatch):
    def one(command="claude", arms=LOW, plan=None, **options):
        monkeypatch.setenv("STAND_IN", json.dumps(plan or {}))
        return effortgate.run(command.split(), category="c", arms=arms, **options).session

    return one


def is_gone(pid_file="child.pid"):
    try:
        return psutil.Process(int(Path(pid_file).read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_denied_edits_are_called_out_until_they_are_mended(run, caplog):
    run(plan={"denied": True}, check="false")
    assert "was denied 1 edit" in caplog.text
    assert "--permission-mode acceptEdits" in caplog.text
    assert "--permission-mode acceptEdits" in effortgate.doctor().links[2].fix
    run(check="true")
    assert effortgate.doctor().first_broken is None


@pytest.mark.parametrize(("command", "warned"), [("codex exec", True), ("codex exec -s workspace-write", False)])
def test_a_read_only_codex_that_scores_0_is_called_out(run, caplog, command, warned):
    run(command, CODEX, check="false")
    assert ("-s workspace-write" in caplog.text) == warned


@pytest.mark.parametrize(
    ("works_in", "checked_in"), [("../../tree", "tree/sub"), ("deeper", "repo/sub"), ("../../other", "repo/sub")]
)
def test_the_check_follows_the_agent_only_into_a_worktree(run, monkeypatch, works_in, checked_in):
    top = Path.cwd()
    write("repo/sub/deeper/file", "")
    git = "git -C repo -c user.name=test -c user.email=test@example.invalid"
    setup = f"git init -q other; {git} init -q; {git} add .; {git} commit -qm a; {git} worktree add -q ../tree"
    subprocess.run(["sh", "-ec", setup], check=True)
    monkeypatch.chdir("repo/sub")
    run(plan={"works_in": works_in}, check="touch checked")
    assert list(top.rglob("checked")) == [top / checked_in / "checked"]


def test_both_checks_run_in_the_folder_that_the_command_names(run):
    Path("sub").mkdir()
    Path("fixed").touch()
    session = run("codex exec -C sub", CODEX, {"shell": "touch sub/fixed"}, check="[ -f fixed ]", must_fail_first=True)
    assert session.reward == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"check": "true"}, "already passes"),
        ({"score": "echo 1"}, "already passes"),
        ({"check": "no-such-check"}, "could not be started"),
        ({}, "needs --check or --score"),
        ({"check": "false", "score": "echo 0"}, "only one"),
    ],
)
def test_without_a_check_that_fails_first_nothing_is_launched_or_logged(run, home, options, words):
    with pytest.raises(effortgate.InputError, match=words):
        run(must_fail_first=True, **options)
    assert (Path("arguments.json").exists(), home.exists()) == (False, False)


def test_a_score_is_the_reward(run, caplog):
    assert run(score="echo 0.75", must_fail_first=True).rewards == {"check": 0.75}
    assert run(score="echo 75").reward is None
    assert "printed '75' last" in caplog.text


def test_gptme_gets_an_arm_of_its_own(run):
    session = run("gptme -n go", [LOW, GPTME], check="true")
    assert (session.arm, session.effort_source, session.output_tokens) == (GPTME, "transcript", 50)
    with pytest.raises(effortgate.InputError, match="no gptme arm"):
        run("gptme -n go", LOW)


def test_a_name_that_is_taken_would_resume_a_session(run):
    assert run("gptme --name daily", GPTME).session_id == "daily"
    with pytest.raises(effortgate.InputError, match="already a session 'daily'"):
        run("gptme --name daily", GPTME)


@pytest.mark.parametrize(("first_id", "tags"), [("$EFFORTGATE_SESSION_ID", {"other_sessions": "1"}), ("another", {})])
def test_work_after_clear_marks_the_cost_as_too_low(run, caplog, first_id, tags):
    row = f'{{"type":"assistant","sessionId":"cleared","session_id":"\'{first_id}\'"}}'
    clear = f"mkdir -p $CLAUDE_CONFIG_DIR/projects/p; echo '{row}' > $CLAUDE_CONFIG_DIR/projects/p/cleared.jsonl"
    assert run(plan={"shell": clear}, check="true").tags == tags
    assert ("too low: it leaves out 1 other session" in caplog.text) == bool(tags)
    assert effortgate.arms()[0].partial_costs == len(tags)


def test_interactive_codex_needs_its_hook(run):
    with pytest.raises(effortgate.InputError, match="hook install --harness codex"):
        run("codex go", CODEX)
    effortgate.hook_install(harness="codex")
    report = 'ls "$CODEX_HOME"/sessions/*/*/*/* | grep -v decoy > "$EFFORTGATE_TRANSCRIPTS"'
    assert run("codex go", CODEX, {"shell": report}).effort_source == "transcript"


@pytest.mark.parametrize(
    ("command", "arm", "plan", "ended"),
    [
        ("claude", LOW, {"api_error": "Prompt is too long"}, ("completed", "context", 0)),
        ("claude", LOW, {"api_error": "Overloaded"}, ("infra_failure", "provider", None)),
        ("gptme -n", GPTME, {"replies": False}, ("infra_failure", None, None)),
        ("gptme -n", GPTME, {}, ("interrupted", None, 0)),
    ],
)
def test_only_the_arms_own_failure_is_checked(run, command, arm, plan, ended):
    session = run(command, arm, plan | {"exit": 1}, check="false")
    assert (session.status, session.failure, session.reward) == ended


@linux_only
def test_what_the_agent_detached_does_not_outlive_the_timeout(run):
    assert run(plan={"shell": DETACH, "sleep": 60}, timeout=2).status == "timeout"
    assert is_gone()


@linux_only
@pytest.mark.parametrize("timeout", [None, 60])
def test_a_server_that_the_agent_left_is_there_for_the_check(run, timeout):
    assert run(plan={"shell": DETACH}, timeout=timeout, check="kill -0 $(cat child.pid)").reward == 1
    assert is_gone() == bool(timeout)
    if not timeout:
        psutil.Process(int(Path("child.pid").read_text())).kill()


@linux_only
@pytest.mark.parametrize(("command", "arm"), [("claude", LOW), ("codex exec", CODEX)])
def test_a_killed_run_takes_its_agent_along_and_keeps_its_assignment(command, arm, home, monkeypatch):
    environment = os.environ | {"STAND_IN": json.dumps({"shell": f"echo $PPID > agent.pid; {DETACH}", "sleep": 60})}
    arguments = [EFFORTGATE, "run", "--category", "c", "--arm", arm, "--", *command.split()]
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        (note,) = home.glob("mlruns/launches/*.json")
        eventually(lambda: json.loads(note.read_text())["own_id"])
        assert effortgate.sessions() == []
        process.kill()
    eventually(lambda: is_gone() and is_gone("agent.pid"), 20)

    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    monkeypatch.delenv("CODEX_HOME")
    session = only_session()
    assert (session.arm, session.category, session.assignment) == (arm, "c", note.stem)
    assert (session.status, session.running, session.output_tokens) == ("interrupted", False, 50)


@linux_only
def test_a_run_that_can_write_no_more_keeps_its_assignment():
    environment = os.environ | {"STAND_IN": json.dumps({"shell": "echo; until [ -f go ]; do sleep 0.05; done"})}
    arguments = [EFFORTGATE, "run", "--category", "c", "--arm", LOW, "--", "claude"]
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
        Path("go").touch()
        assert b"is the disk full?" in process.communicate()[1]
    session = only_session()
    assert (session.arm, session.category, session.running, bool(session.assignment)) == (LOW, "c", False, True)


def test_an_alias_that_is_added_during_a_run_applies(run, configure, home):
    configure("")
    effortgate.log(harness="claude-code", model="nickname", effort="low", reward=1)
    add_alias = f"""printf '[aliases]\\nnickname = "{SONNET}"' > {home}/effortgate.toml"""
    session = run(arms="claude-code:nickname@low", plan={"shell": add_alias}, check="true")
    assert session.model == SONNET
    assert [each.arm for each in effortgate.sessions()] == [LOW, LOW]


@pytest.mark.parametrize("model", [SONNET, "claude-opus-4-7"])
def test_a_fallback_model_is_called_out(run, caplog, model):
    session = run(arms=f"claude-code:{model}@low", plan={"model": SONNET}, check="true")
    assert (session.model, session.selected_model) == (SONNET, model)
    assert (f"{SONNET} is credited" in caplog.text) == (model != SONNET)
