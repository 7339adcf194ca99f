import pytest

from effortgate.gates.grader.audit import likely_work_headings, names_work_done
from effortgate.tracking.sessions.brief import JournalBrief, SessionBrief
from effortgate.tracking.sessions.record import SessionKey


def test_a_heading_is_suggested_only_if_it_is_particular_to_journals_without_deliverables():
    journals = [(0, {"Shipped", "Next steps"}), (0, {"shipped", "Next steps"}), (2, {"Next steps"})] * 2
    journals.append((0, {"Rare"}))
    sessions = [SessionBrief(f"s{n}", "h", journal=JournalBrief(0.3, count)) for n, (count, _) in enumerate(journals)]
    headings = {SessionKey("h", f"s{n}"): names for n, (_, names) in enumerate(journals)}
    assert [(found.heading, found.journals) for found in likely_work_headings(sessions, headings)] == [("Shipped", 4)]


@pytest.mark.parametrize("heading", ["What was accomplished", "✅ Changes Made:", "2. What landed", "Actions Taken"])
def test_headings_that_name_work_done(heading):
    assert names_work_done(heading)


@pytest.mark.parametrize(
    "heading",
    [
        "Blockers",
        "Protocol Compliance",
        "Not done",
        "Definition of Done",
        "Changes needed",
        "Files changed",
        "Tasks",
        "",
    ],
)
def test_no_other_heading_is_suggested_however_common(heading):
    sessions = [SessionBrief(f"s{n}", "h", journal=JournalBrief(None, 0)) for n in range(9)]
    assert likely_work_headings(sessions, {SessionKey("h", f"s{n}"): {heading} for n in range(9)}) == []
