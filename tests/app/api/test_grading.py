import random
from pathlib import Path

import pytest

import effortgate
from support import PARENT, SONNET, at, cli, journal, log, only_session, runs_in, start, write, write_csv

BREAK = 100
FIX = '[grading]\nwork_headings = ["Work Completed", "Shipped"]'


def means():
    return {arm.category: arm.mean_reward for arm in effortgate.arms(by_category=True) if arm.arm == PARENT}


@pytest.fixture
def broken():
    """Strategy's journals list their work under "Shipped" from day 100 on, leaving the old heading empty."""
    rng, rows, truth = random.Random(1), [], {"strategy": [], "content": []}
    for day in range(200):
        for category, typical in (("strategy", 4), ("content", 3)):
            count = typical + rng.randint(-1, 1)
            truth[category].append(0.3 + 0.1 * count)
            changed = category == "strategy" and day >= BREAK
            text = journal(count, heading="Work Completed\n\n## Shipped" if changed else "Work Completed")
            row = {"id": f"{category}-{day}", "harness": "claude-code", "model": SONNET, "category": category}
            row |= {"effort": ("high", "medium")[day % 2], "ended_at": at(days=day)}
            rows.append(row | {"journal_path": write(f"journals/{category}/{day}.md", text)})
    effortgate.import_(write_csv("sessions.csv", rows))
    return {category: pytest.approx(sum(grades) / len(grades)) for category, grades in truth.items()}


def test_audit_names_the_break_and_regrade_restores_the_means(broken, configure):
    assert means()["strategy"] < means()["content"]
    found = effortgate.audit()
    assert {(alarm.category, alarm.signal, alarm.began_at) for alarm in found.alarms} == {
        ("strategy", signal, at(days=BREAK)) for signal in ("no_deliverables", "grade_fell")
    }
    assert [(h.category, h.heading) for h in found.unknown_headings] == [("strategy", "Shipped")]
    shown = " ".join(cli("audit").stdout.split())
    assert all(part in shown for part in ("strategy", f"{at(days=BREAK):%Y-%m-%d}", '"Shipped"'))

    start(categories="strategy", since=at(days=90), days=90)
    assert len(effortgate.gate("trial").alarms) == 2
    configure(FIX)
    before = means()
    preview = effortgate.regrade(dry_run=True)
    assert (preview.changed, preview.categories[1].mean_after, means()) == (100, broken["strategy"], before)
    assert "100 of 400 grades changed" in cli("regrade").stdout
    assert means() == broken
    assert means()["strategy"] > means()["content"]
    assert (effortgate.audit().findings, effortgate.gate("trial").alarms, effortgate.regrade().changed) == ([], [], 0)


def test_regrade_updates_mlflow_keeps_revisions_and_spares_a_vanished_journal(mlflow, configure):
    log("kept", journal=write("a.md", journal(2)), blocked_rate=1)
    log("gone", journal=write("b.md", journal(2)))
    effortgate.sync()
    Path("b.md").unlink()
    configure("[grading]\nbase = 0.1")
    assert effortgate.regrade().vanished == 1
    effortgate.sync()
    assert {run.data.tags["session_id"]: run.data.metrics["reward"] for run in runs_in(mlflow)} == {
        "kept": 0.22,
        "gone": 0.5,
    }
    assert [session.reward for session in effortgate.sessions(session_id="kept", revisions=True)] == [0.42, 0.22]
    assert only_session(session_id="kept").journal.rubric != only_session(session_id="gone").journal.rubric


def test_a_dry_run_shows_the_readouts_that_would_change(configure):
    for index in range(48):
        effort, assessment = (("high", "Fine."), ("medium", "Hmm."))[index % 2]
        log(effort=effort, journal=write(f"{index}.md", journal(4, assessment)), ended_at=at(index))
    start(since=at())
    configure("[grading.penalties]\nhmm = 0.5")
    (change,) = effortgate.regrade(dry_run=True).readouts
    assert ("inconclusive" in change.before, "is worse" in change.after) == (True, True)
    assert effortgate.gate("trial").state == "inconclusive"


def test_audit_notices_padding_and_stray_penalties():
    for index in range(12):
        log(
            journal=write(f"{index}.md", "## Work Done\n" + "".join(f"- oops {n}\n" for n in range(index + 1))),
            reward=1 - index / 12,
        )
    (category, *_), findings = effortgate.audit().groups, " ".join(effortgate.audit().findings)
    assert (category.penalised_outside_assessment, category.at_ceiling) == (1, pytest.approx(5 / 12))
    assert category.tracking.value < -0.9
    assert "may be padded" in findings
