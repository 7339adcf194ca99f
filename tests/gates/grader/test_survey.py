import json
import tomllib

import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from support import journal, write


@pytest.fixture
def journals():
    for count in (0, 1, 2, 4, 9):
        write(f"notes/known/{count}.md", journal(count))
    for index in range(3):
        write(f"notes/landed-{index}.md", journal(1, heading=f"What landed ({index} PRs)"))
        write(f"notes/blocked-{index}.markdown", journal(6, heading="Blockers"))
    write("notes/results.csv", "a,b\n1,2\n")


def test_a_folder_gives_the_share_the_spread_and_the_headings(journals):
    found = effortgate.grade("notes")
    assert (found.journals, found.graded, found.share_graded) == (11, 5, 5 / 11)
    spread = found.spread
    assert (spread.lowest, spread.lower_quartile, spread.median, spread.upper_quartile) == pytest.approx(
        (0.3, 0.4, 0.5, 0.7)
    )
    assert spread.by_tenth == {"0.3": 1, "0.4": 1, "0.5": 1, "0.7": 1, "1.0": 1}
    assert [(each.heading, each.journals, each.suggested) for each in found.unknown_headings] == [
        ("What landed", 3, True),
        ("Journal", 7, False),
        ("Next steps", 7, False),
        ("Blockers", 3, False),
    ]


def test_the_suggested_line_grades_as_many_as_it_promises(journals, configure):
    promised = effortgate.grade("notes").graded_with_suggestions
    (line,) = [line for line in CliRunner().invoke(root, ["grade", "notes"]).output.splitlines() if " = [" in line]
    assert "Work Completed" in tomllib.loads(line)["work_headings"]
    configure(f"[grading]\n{line}")
    assert effortgate.grade("notes").graded == promised == 8


def test_one_file_keeps_its_grade_and_several_paths_count_each_file_once(journals):
    def printed(*paths):
        return json.loads(CliRunner().invoke(root, ["grade", *paths, "--json"]).output)

    assert printed("notes/known/2.md")["grade"] == effortgate.grade("notes/known/2.md").grade == 0.5
    assert printed("notes/known/2.md", "notes/known")["journals"] == 5
    assert effortgate.grade(["notes/known/2.md"]).spread.median == 0.5
    assert effortgate.grade(["notes/blocked-0.markdown"]).spread is None


def test_a_journal_that_cannot_be_read_is_reported_and_the_others_count(journals):
    write("notes/known/bad.md", journal(front="---\nblocked_rate: 7\n---\n"))
    found = effortgate.grade("notes/known")
    assert (found.journals, [(notice.path, notice.line) for notice in found.notices]) == (
        5,
        [("notes/known/bad.md", 2)],
    )


@pytest.mark.parametrize(("paths", "cause"), [(["empty"], "no journal"), (["empty", "gone"], "gone: there is no such")])
def test_nothing_to_grade_is_an_error(paths, cause):
    write("empty/results.csv", "a\n")
    with pytest.raises(effortgate.InputError, match=cause):
        effortgate.grade(paths)
