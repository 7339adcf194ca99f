from effortgate.gates.grader.drift import alarms
from effortgate.tracking.sessions.brief import JournalBrief, SessionBrief
from support import at


def sessions(*journals):
    return [SessionBrief(f"s{n}", "h", ended_at=at(n), journal=journal) for n, journal in enumerate(journals)]


STEADY = [JournalBrief(0.5, 2), JournalBrief(0.7, 4)] * 60


def test_steady_grades_raise_no_alarm():
    assert alarms(sessions(*STEADY, *STEADY)) == []


def test_a_break_is_one_alarm_for_each_signal_dated_where_it_began():
    found = alarms(sessions(*STEADY, *[JournalBrief(0.3, 0)] * 100))
    assert [(alarm.signal, alarm.began_at, round(alarm.after, 6)) for alarm in found] == [
        ("grade_fell", at(120), 0.3),
        ("no_deliverables", at(120), 1),
    ]
