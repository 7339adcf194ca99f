import os
import random

import pytest

import effortgate
from support import PARENT, cli, cli_json, log, runs_in, write, write_csv

MEANS = {"strategy": 0.57, "code": 0.45, "content": 0.32}


@pytest.fixture
def lesson(home):
    def make(name, match="keywords: [commit]", body="Advice.", more=""):
        return write(home / f"lessons/{name}.md", f"---\nmatch:\n  {match}\n{more}---\n{body}\n")

    return make


def sessions_with(effects, count=1500):
    """`effects` gives each lesson's effect, its chance of firing, and the category that it is confined to."""
    rng, rows = random.Random(2), []
    for _ in range(count):
        category = rng.choice(list(MEANS))
        fired = [
            name for name, (_, chance, only) in effects.items() if only in (None, category) and rng.random() < chance
        ]
        reward = MEANS[category] + sum(effects[name][0] for name in fired) + rng.gauss(0, 0.1)
        twins = ["twin"] if "paired" in fired else []
        rows.append(
            {"category": category, "reward": round(min(1, max(0, reward)), 3), "lessons": "|".join(fired + twins)}
        )
    effortgate.import_(write_csv("sessions.csv", rows))


@pytest.mark.parametrize(
    ("match", "text", "matched"),
    [
        ("keywords: [Git Commit]", "a GIT COMMITTED thing", True),
        ('keywords: ["time*out"]', "it timed_out", True),
        ('keywords: ["time*out"]', "time ran out", False),
        ('keywords: ["*", "", " * "]', "anything at all", False),
        ('keywords: ["a.c"]', "abc", False),
        ("keywords: [no, 404]", "error 404", True),
        ("patterns: ['(a|aa)+$', deploy]", "deploy " + "a" * 60 + "!", True),
        ("keywords: push", "git push", True),
        ("patterns: null\n  keywords: ~", "a null in ~/x", False),
        ("keywords: [null]\nstatus: null", "a null pointer", True),
        ("patterns: [' ls ']", "the tools", False),
        ("patterns: ['PR #\\d+']", "see pr #12", True),
        ("keywords: [x]\nstatus: deprecated", "x", False),
    ],
)
def test_matching(lesson, match, text, matched):
    lesson("one", match)
    assert effortgate.lessons_match(text).injected == ["one"] * matched


def test_broken_files_and_slow_patterns_are_named_and_skipped(lesson):
    lesson("good", "keywords: [aaa]", "The advice.")
    lesson("bad-yaml", "keywords: [unclosed")
    lesson("bad-pattern", "patterns: ['(']")
    lesson("huge", "patterns: ['(a{9999}){9999}']")
    lesson("slow", "patterns: ['(a|aa)+$']")
    write(lesson("astray", "keywords: [aaa]"), "---\nkeywords: [aaa]\n---\nMisplaced.")
    done = cli("lessons", "match", input="a" * 60 + "!")
    assert done.stdout == "The advice.\n"
    assert all(f"{name}.md" in done.stderr for name in ("bad-yaml", "bad-pattern", "huge", "slow", "astray"))


def test_simpsons_paradox(lesson, mlflow):
    effects = {
        "useful": (0.06, 0.3, "content"),
        "useless": (0, 0.3, "strategy"),
        "habit": (0, 0.97, None),
        "paired": (0, 0.2, None),
    }
    sessions_with(effects)
    for name in ("useful", "useless", "unused"):
        lesson(name, body="Check the word count.")
    report = {row["lesson"]: row for row in cli_json("lessons", "report")}
    assert report["useful"]["raw_mean"] < report["habit"]["raw_mean"] < report["useless"]["raw_mean"]
    assert report["useful"]["low"] < 0.06 < report["useful"]["high"]
    assert {name: (row["status"], row["notes"]) for name, row in report.items()} == {
        "useful": ("helpful", ["looks harmful only because of its category"]),
        "useless": ("unclear", ["looks helpful only because of its category"]),
        "habit": ("unclear", ["fires in nearly every session"]),
        "paired": ("unclear", ["always fires together with twin"]),
        "twin": ("unclear", ["always fires together with paired"]),
        "unused": ("unclear", ["never fires"]),
    }
    assert effortgate.lessons_review(apply=True) == []

    tasks = [
        write(f"tasks/{n}.txt", text)
        for n, text in enumerate(["Cut the word count", "word count!", "commit the word count", "other"])
    ]
    assert [(s.lesson, s.keyword, s.reach) for s in effortgate.lessons_suggest(tasks)] == [("useful", "word count", 2)]
    assert effortgate.lessons_match("word count").matched == []
    cli("lessons", "suggest", "tasks", "--apply")
    assert effortgate.lessons_match("word count").matched == ["useful"]

    effortgate.sync()
    assert {run.data.tags["lesson"]: run.data.tags["status"] for run in runs_in(mlflow, "effortgate/lessons")}[
        "useful"
    ] == "helpful"


def test_the_bandit_prefers_the_lesson_that_is_better_for_its_category(lesson):
    sessions_with({"useful": (0.12, 0.2, "content"), "harmful": (-0.1, 0.2, "strategy")})
    lesson("useful")
    lesson("harmful")
    assert (
        sum(effortgate.lessons_match("commit", limit=1, seed=seed).injected == ["useful"] for seed in range(20)) >= 18
    )


@pytest.mark.parametrize(
    ("real_effect", "action", "status"), [(-0.15, "archive", "archived"), (0.15, "clear", "harmful")]
)
def test_only_a_trial_archives(lesson, real_effect, action, status):
    sessions_with({"suspect": (-0.15, 0.2, None)}, count=400)
    path = lesson("suspect", more="status: active  # by hand\n")
    original = path.read_bytes()
    assert [(d.action, d.applied) for d in effortgate.lessons_review()] == [("probation", False)]
    assert effortgate.lessons_report()[0].status == "harmful"
    assert [effortgate.lessons_review(apply=True)[0].action for _ in range(2)] == ["probation", "wait"]

    for index in range(70):
        drawn = effortgate.lessons_match("commit", session_id=f"s{index}", seed=1)
        assert effortgate.lessons_match("commit", session_id=f"s{index}", seed=2) == drawn
        log(f"s{index}", category="code", reward=0.45 + real_effect * len(drawn.injected))
    assert path.read_bytes() == original
    (decision,) = effortgate.lessons_review(apply=True)
    assert (decision.action, min(decision.n_with, decision.n_without)) == (action, 24)
    assert (effortgate.lessons_report()[0].status, effortgate.lessons_review()) == (status, [])
    if action == "archive":
        assert (path.read_bytes(), effortgate.lessons_match("commit").matched) == (
            original.replace(b"active", b"archived"),
            [],
        )
        path.write_bytes(original)
        assert effortgate.lessons_match("commit").matched == ["suspect"], "restored by hand"
        os.utime(path, (0, 0))
        assert effortgate.lessons_match("commit").matched == [], "another machine's copy"
        path.write_bytes(original.replace(b"active", b"archived"))
        cli("lessons", "restore", "suspect")
    assert path.read_bytes() == original
    assert all(effortgate.lessons_match("commit", session_id=f"t{n}").injected for n in range(10))


def test_a_draw_reaches_the_session_through_its_assignment(lesson):
    lesson("a")
    lesson("b")
    chosen = effortgate.select(category="c", arms=PARENT)
    drawn = effortgate.lessons_match("commit", limit=1, assignment=chosen.assignment)
    session = effortgate.log(assignment=chosen.assignment, session_id="s", lessons=["own"])
    assert (session.lessons, session.lessons_matched) == ([*drawn.injected, "own"], ["a", "b"])


def test_lessons_logged_in_turn_add_up():
    log("s", lessons=["b"])
    assert log("s", lessons=["a"]).lessons == ["a", "b"]
