"""The demo's replay. tests/app/cli/test_cli.py runs it whole, with the rest of the demo."""

from effortgate.runner.tasks.git import Git
from effortgate.simulation.agent import FEATURES
from effortgate.simulation.demo import _replay_if_possible
from effortgate.simulation.replay import generate_repository
from effortgate.tracking.basics.home import Home


def passes(feature, careful):
    names = {}
    exec(feature.code(careful), names)
    return names[feature.name](feature.given) == feature.expected


def test_enough_hasty_answers_fail_for_a_verdict_in_any_order():
    assert all(passes(feature, careful=True) for feature in FEATURES)
    assert sum(not passes(feature, careful=False) for feature in FEATURES) == 7 < len(FEATURES)


def test_the_repository_is_the_same_every_time(tmp_path):
    for name in ("one", "two"):
        generate_repository(tmp_path / name)
    assert Git(tmp_path / "one").commits(["HEAD"]) == Git(tmp_path / "two").commits(["HEAD"]) != [None]


def test_without_git_the_demo_goes_on_and_says_why(home, monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    _replay_if_possible(Home(home), 1, None)
    assert "the demo goes without its replay: git is not installed" in caplog.text
    assert not Home(home).ledger.exists()
