import pytest

import effortgate
from support import journal, log, only_session, write

BLOG = "## Work Done\n1. a\n2. b\n3. c\n\n## Blog post\nA timeout, a deferred job and an oops.\n"


def grade(text, **options):
    return effortgate.grade(write("journal.md", text), **options)


@pytest.mark.parametrize(
    ("text", "blocked", "expected"),
    [
        ("## Work Completed\n### Fixed the parser\ntext\n### Wrote the docs\n", 1, 0.42),
        ("## Work Completed\n\n## Next\n- a\n", 1, 0.22),
        (BLOG + "## Assessment\nFine.\n", 0.375, 0.57),
        (BLOG, 0.375, 0.31),
        (BLOG + "## Assessment: productive\n", 0.375, 0.57),
        (BLOG + "## Assessment - interrupted\n", 0.375, 0.45),
        ("## Work Done\n### Assessment: a new tool\n### B\nA timeout.\n", None, 0.38),
        ("---\nblocked_rate: 0.375\ntitle: Fix: all\n---\n" + BLOG, None, 0.31),
        (journal(12), None, 1),
        (journal(0, "Interrupted, timeout, deferred, oops."), None, 0),
    ],
)
def test_grades(text, blocked, expected):
    assert grade(text, blocked_rate=blocked).grade == expected


@pytest.mark.parametrize(
    "heading",
    [
        "# WORK DONE:",
        "#### ✅ Accomplished (all of it)",
        "## **What was done** [today]",
        "## 2. Work Completed",
        "## ℹ️ Work Done :tada: :rocket: (see (a))",
        "Work Done\n---",
    ],
)
def test_headings_are_matched_loosely(heading):
    assert grade(f"{heading}\n- a\n").deliverables == ["a"]


@pytest.mark.parametrize(
    ("section", "titles"),
    [
        ("1. a\n   - nested\n2. b\n### Sub\n1. c\n", ["a", "b"]),
        ("- loose\n#### deep\n### A\n1. x\n#### deeper\n### B\n", ["A", "B"]),
        ("- [x] a\n- [ ] b\n- A.\n- None\n- None of the tests fail now\n", ["a", "None of the tests fail now"]),
        ("| What | State |\n|---|---|\n| a | done |\n| b | [ ] |\n", ["a | done"]),
        ("- a\n```\n## Assessment\n- b\n```\n- c\n", ["a", "c"]),
        ("None.\n", []),
        ("- None, otherwise blocked\n- Nothing to do\n- Nothing, except a fix\n", ["Nothing, except a fix"]),
        ("\x1b[1;32m### A\x1b[0m\n### B\n", ["A", "B"]),
        ("- `int[]` parses\n- Nothing to report\n", ["int[] parses"]),
        ("| # | What |\n|---|---|\n| 1 | list[] |\n| 2 | list[] |\n| 3 | None |\n", ["1 | list[]"]),
        ("<!-- fill in -->\n\n---\n", []),
    ],
)
def test_deliverables(section, titles):
    found = grade(f"## Work Done\n{section}")
    assert (found.deliverables, found.grade) == (titles, pytest.approx(0.3 + 0.1 * len(titles)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no work section"),
        ("```\n## Work Done\n- a\n```", "no work section"),
        ("## Work Done\nI did things.", "only prose"),
        ("## Work Done\nI did things.\n---\n", "only prose"),
        ("## Work Done\nNothing, except the parser", "only prose"),
        ("## Work Done\n![](a.png)", "only prose"),
    ],
)
def test_ungraded_is_never_a_silent_grade(text, reason):
    found = grade(text)
    assert found.grade is None
    assert reason in found.reason


@pytest.mark.parametrize(
    ("assessment", "signals"),
    [
        ("Two TIMEOUTS, another timeout and a correction.", ["timeout", "correction"]),
        ("Loops and `timeout` and settimeout; see http://example.com/oops.\n```\noops\n```", []),
        ("No timeout. Nothing was deferred. We weren't interrupted, without any corrections.", []),
        ("No errors, timeouts or corrections.\n\n- **Deferred**: none", []),
        ("No timeout, deferred the rest.", ["deferred"]),
        ("I did not fix the timeout.", ["timeout"]),
        ("No timeout at first. Then a timeout.", ["timeout"]),
        ("- Timeouts hit: 0\n- Corrections needed: none\n- Deferred to next session: none", []),
        ("Timeouts/corrections: none\n\nUnfinished tests passing: 0", ["unfinished"]),
        ("- **Deferred:**\n  - None\n\n### Timeouts\nNone.\n\nOops:\n- None of it ran", ["oops"]),
        ("| Timeouts | Deferred |\n|---|---|\n| 0 | 2 |", ["deferred"]),
        ("<details><summary>Notes</summary>\nA timeout. <code>oops</code> <!-- deferred -->\n</details>", ["timeout"]),
        ("10 timeouts", ["timeout"]),
        ("Blockers: none\nInterrupted halfway.\nTests failing: 0\ndeferred the docs", ["interrupted", "deferred"]),
        ("Finished: no\nTimeout: yes", ["timeout"]),
        ("There was no\ntimeout, and no unfinished tasks or corrections.", []),
        ("No test timeouts. No course corrections needed.", []),
        ("No time and deferred it. No fix for the timeout.", ["timeout", "deferred"]),
        ("Timeouts: none (all good)\nDeferred: none 🎉\nCorrection: no tests had run", ["correction"]),
        ("| What | How many |\n|---|---|\n| Timeouts | none |\n| Deferred | 0 |\n| Oops | 2 |", ["oops"]),
    ],
)
def test_penalties(assessment, signals):
    assert [penalty.signal for penalty in grade(journal(2, assessment)).penalties] == signals


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_explanation_has_line_numbers_however_the_file_was_saved(encoding):
    text = "---\nblocked_rate: 0,5\n---\n## Work Done\n- café\n\n## Assessment\nFine,\nbut oops.\n"
    found = grade(text.replace("\n", "\r\n").encode(encoding))
    assert [(step.line, step.amount) for step in found.steps] == [(4, 0.3), (5, 0.1), (9, -0.06), (None, -0.04)]
    assert found.deliverables == ["café"]


def test_a_blocked_rate_out_of_range_is_named_with_its_line():
    with pytest.raises(effortgate.InputError, match=r"journal.md:3: blocked_rate 2 is outside"):
        grade(journal(front="---\na: b\nblocked_rate: 2\n---\n"))


def test_the_rubric_is_a_setting_and_has_a_version(configure):
    before = grade(journal(1, "hmm"))
    configure("[grading]\nper_deliverable = 0.2\n[grading.penalties]\nhmm = 0.05")
    after = grade(journal(1, "hmm"))
    assert (before.grade, after.grade) == (0.4, 0.45)
    assert before.rubric != after.rubric


@pytest.mark.parametrize(
    ("name", "front"),
    [
        ("x.md", "---\nsession_id: 0012e345-aaaa\n---\n"),
        ("2026-03-01_0012e345-aaaa.md", ""),
        ("20260301T01_0012e345.md", ""),
        ("by-path.md", ""),
    ],
)
def test_a_journal_joins_its_session(name, front):
    effortgate.import_(write("t.csv", "id,harness,journal_path\n0012e345-aaaa,h,notes/by-path.md\n01,h,\n"))
    effortgate.import_(write(f"notes/{name}", journal(3, front=front)))
    assert {s.session_id: s.reward for s in effortgate.sessions()} == {"0012e345-aaaa": 0.6, "01": None}


def test_a_journal_that_matches_nothing_or_several_is_reported():
    log("abcdef12-one")
    log("abcdef12-two")
    result = effortgate.import_([write(name, journal()) for name in ("abcdef12.md", "other.md")])
    assert ["several" in result.skipped[0].reason, "no session" in result.skipped[1].reason] == [True, True]
    assert [session.reward for session in effortgate.sessions()] == [None, None]


def test_the_front_matter_gives_the_category_and_no_journal_text_is_stored(home):
    effortgate.log(harness="h", journal=write("j.md", journal(front="---\ncategory: docs\n---\n")))
    assert only_session().category == "docs"
    assert not any(b"Change number" in path.read_bytes() for path in home.rglob("*.db*"))


def test_a_word_of_ones_own_adds_to_the_built_in_penalties(configure):
    configure("[grading.penalties]\nflaky = 0.05\noops = 0")
    assert [p.signal for p in grade(journal(2, "Flaky, oops, a timeout.")).penalties] == ["timeout", "flaky"]


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_path_that_every_session_writes_to_keeps_their_grades_apart(with_ids):
    for name, count in (("s1", 4), ("s2", 1)):
        log(journal=write("journal.md", journal(count, front=f"---\nsession_id: {name}\n---\n" * with_ids)))
    effortgate.import_("journal.md")
    assert effortgate.regrade().vanished == 1
    assert [session.reward for session in effortgate.sessions()] == [0.7, 0.4]


@pytest.mark.parametrize("order", [["s.md", "rates.csv"], ["rates.csv", "s.md"]])
def test_a_tables_blocked_rate_counts_in_either_order(order):
    log("s")
    write("s.md", journal())
    write("rates.csv", "session_id,blocked_rate\ns,1\n")
    for name in order:
        effortgate.import_(name)
    assert only_session().reward == 0.42


def test_a_journal_that_was_never_found_is_not_looked_for_in_the_current_folder():
    assert (
        "not found" in effortgate.import_(write("t.csv", "id,harness,journal_path\na,h,notes.md\n")).warnings[0].reason
    )
    write("notes.md", journal())
    assert (effortgate.regrade().vanished, only_session().reward) == (1, None)


def test_audit_names_a_heading_whose_remark_varies():
    for minutes in range(12):
        log(f"s{minutes}", journal=write(f"{minutes}.md", journal(heading=f"Shipped ({minutes} min)")))
    assert ("Shipped", 12) in [(found.heading, found.journals) for found in effortgate.audit().unknown_headings]
