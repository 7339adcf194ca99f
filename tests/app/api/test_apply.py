"""`apply`: what it writes, what it refuses, and taking it back."""

import json
import os
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.gates.verdict import applying
from effortgate.tracking.basics.errors import InputError
from replay_histories import Story
from support import SONNET, at, history, start, write

GOOD, BAD = [0.75, 0.85] * 12, [0.2, 0.3] * 12
LOCAL = Path(".claude/settings.local.json")
MEDIUM = {"model": SONNET, "modelSettings": {SONNET: {"effortLevel": "medium"}}}
CODEX = {"harness": "codex", "model": "gpt-5.5"}


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path):
    (tmp_path / ".git").mkdir()  # a sandbox can leave an empty one behind, which makes no project
    monkeypatch.delenv("ANTHROPIC_MODEL", raising=False)


def judged(name="trial", rewards=GOOD, category="triage", effort="medium", minute=0, high=GOOD, **setup):
    history({"high": high, effort: rewards}, start=minute, name=f"{name}.csv", category=category, **setup)
    fixed = {"harness": setup["harness"], "models": setup["model"]} if setup else {}
    start(name, since=at(minute), margin=0.4, categories=category, treatments=effort, **fixed)


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refused(cause, **options):
    before = files()
    with pytest.raises(InputError, match=cause):
        effortgate.apply("trial", **options)
    assert files() == before


def test_it_writes_at_the_top_of_the_project_and_leaves_no_trace_when_undone(monkeypatch):
    judged()
    write(".git/HEAD", "")
    top = Path.cwd()
    write("src/a.py", "")
    before = files()
    assert (effortgate.apply("trial", dry_run=True).changed, files()) == (True, before)

    monkeypatch.chdir("src")
    printed = json.loads(CliRunner().invoke(root, "apply trial --json").stdout)
    monkeypatch.chdir(top)
    assert (printed["path"], printed["changed"]) == (str(top / LOCAL), True)
    assert LOCAL.read_text() == json.dumps(MEDIUM, indent=2) + "\n"
    assert printed["warnings"] == ["The setting holds for all work, but the verdict is only for triage."]
    assert not Path(os.environ["CLAUDE_CONFIG_DIR"]).exists()
    assert not effortgate.apply("trial").changed

    refused("changed no settings with --user", undo=True, user=True)
    assert effortgate.apply("trial", undo=True, dry_run=True).changed and LOCAL.exists()
    assert (effortgate.apply("trial", undo=True).changed, files()) == (True, before)
    refused("nothing to undo", undo=True)


def test_it_shows_the_change_and_neither_shows_nor_keeps_the_rest(home):
    judged()
    text = '{"env": {"KEY": "a-secret", "CLAUDE_CODE_EFFORT_LEVEL": "max"}, "model": "opus"}'
    real = write("dotfiles/claude.json", text).absolute()
    real.chmod(0o600)
    path = Path(os.environ["CLAUDE_CONFIG_DIR"], "settings.json")
    path.parent.mkdir()
    path.symlink_to(real)
    printed = CliRunner().invoke(root, "apply trial --user").output
    for line in (
        '- model = "opus"',
        f'+ model = "{SONNET}"',
        '- env.CLAUDE_CODE_EFFORT_LEVEL = "max"',
        "--user --undo",
    ):
        assert line in printed
    assert json.loads(real.read_text()) == MEDIUM | {"env": {"KEY": "a-secret"}}
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert "a-secret" not in printed
    assert not [file for file in home.rglob("*") if file.is_file() and b"a-secret" in file.read_bytes()]
    effortgate.apply("trial", user=True, undo=True)
    assert json.loads(real.read_text()) == json.loads(text)


def test_the_gate_offers_it_for_the_home_that_was_named(home):
    judged()
    shown = CliRunner().invoke(root, ["gate", "trial", "--home", str(home)]).output
    assert f"effortgate apply trial --home {home}" in shown


def test_undo_keeps_what_was_changed_since():
    judged()
    write(LOCAL, '{"model": "opus"}')
    effortgate.apply("trial")
    write(LOCAL, json.dumps(MEDIUM | {"model": "haiku", "permissions": {}}))
    undone = effortgate.apply("trial", undo=True)
    assert json.loads(LOCAL.read_text()) == {"model": "haiku", "permissions": {}}
    assert undone.warnings == ["model has been changed since, so it stays as it is."]


def test_two_picks_are_undone_in_turn():
    judged()
    judged("lower", effort="low", minute=100)
    before = files()
    effortgate.apply("trial")
    effortgate.apply("lower")
    effortgate.apply("lower", undo=True)
    assert json.loads(LOCAL.read_text()) == MEDIUM
    effortgate.apply("trial", undo=True)
    assert files() == before


def test_what_overrides_the_setting_is_named(monkeypatch):
    judged()
    monkeypatch.setenv("ANTHROPIC_MODEL", "opus")
    write(".claude/settings.json", '{"effortLevel": "high"}')
    of_variable, _ = effortgate.apply("trial").warnings
    assert of_variable.startswith("ANTHROPIC_MODEL is 'opus' in your environment")
    assert "settings.json sets effortLevel to 'high'" in effortgate.apply("trial", user=True).warnings[1]


def test_codex_is_not_given_trust():
    judged(**CODEX)
    assert "only once you trust it" in effortgate.apply("trial").warnings[0]
    settings = tomllib.loads(Path(".codex/config.toml").read_text())
    assert settings == {"model": "gpt-5.5", "model_reasoning_effort": "medium"}
    assert not Path(os.environ["CODEX_HOME"]).exists()


def test_the_control_is_applied_where_it_is_the_pick():
    judged(rewards=BAD)
    effortgate.apply("trial")
    assert json.loads(LOCAL.read_text())["modelSettings"] == {SONNET: {"effortLevel": "high"}}


def test_no_verdict_is_refused():
    judged(rewards=[0, 1] * 12, high=[0, 1] * 12)
    refused("has no pick yet")


def test_a_stale_verdict_is_refused_but_can_be_undone():
    judged()
    effortgate.apply("trial")
    history({"medium": BAD * 2}, start=500, name="later.csv")
    refused("is stale: .* To test again: `effortgate experiment start")
    assert effortgate.apply("trial", undo=True).changed


def test_categories_that_disagree_are_refused():
    history({"high": GOOD, "medium": GOOD})
    history({"high": GOOD, "medium": BAD}, name="code.csv", category="code")
    start(since=at(), margin=0.45, categories=["triage", "code"])
    refused("verdicts differ between kinds of work")


def test_another_experiments_verdict_refuses_it_until_that_is_overruled():
    judged()
    judged("code", BAD, "code")
    refused("but 'code' found that medium is worse than high for code")
    judged("code-again", GOOD, "code", minute=100)
    assert effortgate.apply("trial").changed


def test_codexs_one_effort_must_suit_its_other_models():
    judged(**CODEX)
    judged("other", BAD, **CODEX | {"model": "gpt-5"})
    refused("but 'other' found")


def test_a_replay_of_another_repository_counts_only_for_the_users_own_settings():
    def replayed(name, reward):
        story = Story(60, id=name, name=name, margin=0.2).pairs([(1, reward)] * 60)
        return applying.Tested(story.replay, story.readout, {Path(name)})

    here, there = replayed("here", 1), replayed("there", 0)
    assert applying.arm_to_apply(here, [here, there], Path("here")).name == "codex:gpt-5.5@low"
    for project in (None, Path("there")):
        with pytest.raises(InputError, match="but 'there' found that low is worse"):
            applying.arm_to_apply(here, [here, there], project)


def test_what_no_setting_chooses_is_refused():
    judged(harness="my-agent", model="m")
    refused("no setting is known that makes my-agent run m at medium effort")


def test_the_home_folder_is_no_project(monkeypatch):
    judged()
    Path.home().mkdir(exist_ok=True)
    monkeypatch.chdir(Path.home())
    refused("give --user")
