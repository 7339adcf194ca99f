import pytest

import effortgate
from support import PARENT, cli, cli_json, log, reply, start, write

MEDIUM = f"{PARENT}@medium"


def assigned(name, ran="medium", **facts):
    chosen = effortgate.select(category="triage", arms=MEDIUM)
    return effortgate.log(
        assignment=chosen.assignment, transcript=write(f"{name}.jsonl", [reply(name, name, effort=ran)]), **facts
    )


def test_trace_shows_six_links_and_the_counters():
    assigned("a", reward=1)
    start()
    log("b", effort="medium", selected_effort="medium", reward=0.25)
    found = cli_json("trace", "b")
    assert [(link["ok"], link["applies"]) for link in found["links"]] == [(True, True)] * 6
    assert [(c["arm"], c["alpha_before"], c["alpha_after"]) for c in found["counters"]] == [
        (PARENT, 2, 2.24),
        (MEDIUM, 2, 2.24),
    ]
    assert "all six links hold" in cli("trace", "b").stdout


@pytest.mark.parametrize(
    ("facts", "links"),
    [
        ({"selected_effort": "medium", "reward": 1}, "+-+++-"),
        ({"effort": "medium"}, "-+----"),
        ({"reward": 1}, "--+---"),
        ({"effort": "high", "selected_effort": "medium", "reward": 1}, "++++++"),
    ],
)
def test_trace_finds_the_broken_links(facts, links):
    start()
    log("s", **facts)
    assert "".join("+" if link.ok else "-" for link in effortgate.trace("s").links) == links


def test_doctor_sees_a_backlog_and_then_a_healthy_loop(mlflow):
    assigned("a", reward=1)
    assert "1 session has not been copied to MLflow" in cli("doctor", status=1).stdout
    effortgate.sync()
    assert "Nothing is wrong with the last" in cli("doctor").stdout
    start()
    assert (effortgate.doctor().first_broken, "trial has not counted any" in effortgate.doctor().summary) == (
        "clock_started",
        True,
    )


@pytest.mark.parametrize(
    ("arrange", "link", "words"),
    [
        (lambda: [assigned(name) for name in "ab"], "graded", "There is no reward"),
        (
            lambda: [effortgate.select(category="c", arms=MEDIUM) for _ in range(3)],
            "recorded",
            "No session was logged for 3 of the 3 choices",
        ),
        (
            lambda: assigned("a", ran="high", reward=1),
            "recorded",
            "medium was chosen, but the last such session ran at high effort",
        ),
        (
            lambda: [assigned(f"s{n:02}", ran="high" if n else "medium", reward=1) for n in range(21)],
            "recorded",
            "the last 20 such sessions ran at high effort",
        ),
        (
            lambda: [assigned("a", reward=1), effortgate.select(category="c", arms=MEDIUM), log(reward=1)],
            "recorded",
            "1 of the 2 choices",
        ),
        (lambda: assigned("a", ran=None, reward=1), "recorded", "not confirmed"),
        (
            lambda: [log("a", effort="low"), log("b", reward=1)],
            "learned",
            "No session has both a reward and a known effort",
        ),
    ],
)
def test_doctor_names_the_first_broken_link_and_its_fix(arrange, link, words):
    arrange()
    found = effortgate.doctor()
    assert (found.ok, found.first_broken) == (False, link)
    assert words in found.summary
    assert next(each.fix for each in found.links if each.link == link)


def test_doctor_sees_a_variable_in_claude_codes_own_settings(tmp_path):
    assigned("a", reward=1)
    write(tmp_path / "claude/settings.json", '{"env": {"CLAUDE_CODE_EFFORT_LEVEL": "low"}}')
    assert "CLAUDE_CODE_EFFORT_LEVEL=low" in effortgate.doctor().summary


def test_a_session_dated_in_the_future_did_not_bypass_an_assignment():
    assigned("a", reward=1)
    effortgate.select(category="c", arms=MEDIUM)
    log(effort="medium", reward=1, ended_at="2999-01-01")
    assert effortgate.doctor().first_broken is None


def test_an_experiment_stopped_before_its_first_session_has_not_opened():
    start()
    effortgate.experiment_stop("trial")
    assert effortgate.doctor().links[-1].reason == "no experiment is waiting for sessions"


def test_doctor_names_a_model_that_needs_an_alias(configure):
    chosen = effortgate.select(category="c", arms="claude-code:sonnet@medium")
    transcript = write("s.jsonl", [reply("s", "m", effort="medium")])
    effortgate.log(assignment=chosen.assignment, transcript=transcript, reward=1)
    found = effortgate.doctor()
    assert (found.first_broken, "[aliases]" in found.links[4].fix) == ("arm_changed", True)
    configure('[aliases]\nsonnet = "claude-sonnet-4-6"')
    assert effortgate.doctor().first_broken is None
