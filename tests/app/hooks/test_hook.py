import json
import subprocess

import pytest

import effortgate
from support import EFFORTGATE, cli, codex_start, codex_tokens, eventually, only_session, reply, runs_in, write


def event(path):
    return json.dumps(
        {"session_id": "s", "transcript_path": str(path), "hook_event_name": "SessionEnd", "reason": "other"}
    )


def settled(home):
    return eventually(lambda: not any((home / "mlruns/inbox").iterdir()))


def test_the_hook_copes_with_open_input_and_a_growing_transcript(home, mlflow, monkeypatch):
    monkeypatch.delenv("EFFORTGATE_SYNC")
    path = write("s.jsonl", [reply("s", "m1")])
    with subprocess.Popen(
        [EFFORTGATE, "hook", "claude-code"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(event(path).encode())
        process.stdin.flush()
        assert (process.wait(30), process.stdout.read()) == (0, b"")
    assert only_session().input_tokens == 100
    write(path, [reply("s", "m1"), reply("s", "m2")])
    (run,) = eventually(lambda: mlflow.get_experiment_by_name("effortgate/sessions") and runs_in(mlflow))
    assert run.data.metrics["input_tokens"] == 200


@pytest.mark.parametrize("payload", ["", "not json", "[]", event("missing.jsonl")])
def test_a_failure_spares_the_agent_and_shows_in_doctor(payload):
    assert cli("hook", "claude-code", input=payload).stdout == ""
    (problem,) = eventually(lambda: effortgate.doctor().problems)
    assert "the hook that logs sessions failed" in problem.reason


def test_a_session_outlasts_broken_settings(home, configure):
    configure("[broken")
    cli("hook", "claude-code", input=event(write("s.jsonl", [reply("s", "m1")])))
    eventually((home / "mlruns/hook-failures.log").exists)
    configure("")
    assert only_session().session_id == "s"


def test_install_and_uninstall_are_repeatable_and_keep_the_rest(tmp_path, home, monkeypatch):
    theirs = {
        "model": "opus",
        "hooks": {"SessionEnd": [{"hooks": [{"type": "command", "command": "say é"}]}], "Stop": []},
    }
    path = write(tmp_path / "claude/settings.json", json.dumps(theirs).encode("utf-8-sig"))
    assert [effortgate.hook_install().changed for _ in range(2)] == [True, False]
    kept, ours = json.loads(path.read_text())["hooks"]["SessionEnd"]
    assert kept == theirs["hooks"]["SessionEnd"][0]

    monkeypatch.delenv("EFFORTGATE_HOME")
    subprocess.run(
        ours["hooks"][0]["command"], shell=True, check=True, input=event(write("s.jsonl", [reply("s", "m")])).encode()
    )
    settled(home)
    assert only_session(home=home).session_id == "s"

    assert [effortgate.hook_uninstall().changed for _ in range(2)] == [True, False]
    assert json.loads(path.read_text()) == theirs


def test_settings_that_cannot_be_read_are_left_alone(tmp_path):
    path = write(tmp_path / "claude/settings.json", '{\n"a": 1,}')
    assert "settings.json:2:" in cli("hook", "install", status=1).stderr
    assert path.read_text() == '{\n"a": 1,}'


@pytest.mark.parametrize(
    "content",
    [b'{"name": "Zo\xc3\xab",\n"x": "\xff"}', b'{\n"name": "Zo\xeb"}', '{\n"name": "Zoë"}'.encode("utf-16")],
    ids=["stray byte", "cp1252", "utf-16"],
)
@pytest.mark.parametrize("edit", [effortgate.hook_install, effortgate.hook_uninstall])
def test_settings_that_are_not_utf8_are_refused_and_untouched(tmp_path, content, edit):
    path = write(tmp_path / "claude/settings.json", content)
    with pytest.raises(effortgate.InputError, match="is not valid UTF-8"):
        edit()
    assert path.read_bytes() == content


def test_codex_has_a_hook_of_its_own(tmp_path):
    assert "ask once to trust it" in " ".join(cli("hook", "install", "--harness", "Codex").stdout.split())
    (group,) = json.loads((tmp_path / "codex/hooks.json").read_text())["hooks"]["SessionEnd"]
    rollout = write("rollout.jsonl", [*codex_start("s"), codex_tokens(100, 100)])
    subprocess.run(group["hooks"][0]["command"], shell=True, check=True, input=event(rollout).encode())
    assert (only_session().harness, only_session().effort) == ("codex", "low")
    assert [effortgate.hook_uninstall(harness=name).changed for name in (None, "codex")] == [False, True]


def test_a_harness_without_hooks_is_refused():
    with pytest.raises(effortgate.InputError, match="'gptme' has no hook"):
        effortgate.hook_install(harness="gptme")


def test_a_note_of_the_first_release_is_taken_in(home):
    note = {"transcript_path": str(write("s.jsonl", [reply("s", "m1")]).resolve()), "reason": "other", "category": "c"}
    write(home / "mlruns/inbox/1-1.json", json.dumps(note))
    assert (only_session().harness, only_session().category) == ("claude-code", "c")
