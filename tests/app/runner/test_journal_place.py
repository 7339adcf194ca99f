from pathlib import Path

import pytest

import effortgate
from effortgate.runner.session import JournalPlace
from support import journal, write


@pytest.mark.parametrize("named", ["notes", "notes/", "notes/**/*.md", "notes/*/[a-z]*.md", "notes/may/new.md"])
@pytest.mark.parametrize("earlier", [[], ["notes/may/old.md"], ["notes/may/old.md", "notes/may/new.md"]])
def test_the_one_file_that_was_written_is_the_journal(named, earlier):
    folder = Path("a [b]").resolve()
    for name in earlier:
        write(folder / name, "earlier")
    place = JournalPlace(named, folder, "id1")
    write(folder / "notes/may/new.md", "written in this session")
    write(folder / "notes/may/data.json", "{}")
    assert place.written() == folder / "notes/may/new.md"


@pytest.mark.parametrize(
    ("named", "written", "warning"),
    [
        ("notes", [], "wrote no journal in"),
        ("notes/*.md", [], "wrote no journal in"),
        ("notes/old.md", [], "did not write"),
        ("notes/{session_id}*.md", ["id2.md"], "wrote no journal in"),
        ("notes", ["a.md", "b.md"], "2 journals were written during this session (a.md, b.md), so none is used"),
    ],
)
def test_none_or_several_are_said_and_not_guessed(named, written, warning, caplog):
    write("notes/old.md", "earlier")
    place = JournalPlace(named, Path.cwd(), "id1")
    for name in written:
        write(f"notes/{name}", "new")
    assert place.written() is None
    assert warning in caplog.text


def test_the_sessions_id_in_a_name_settles_it_and_a_link_is_no_second_file():
    place = JournalPlace("notes", Path.cwd(), "id1")
    own = write("notes/day-id1.md", "new")
    Path("notes/latest.md").symlink_to(own.name)
    assert place.written() == own.resolve()
    write("notes/day-id2.md", "another session's")
    assert place.written() == own.resolve()


def test_a_name_with_brackets_is_still_a_file():
    place = JournalPlace("notes[1].md", Path.cwd(), "id1")
    written = write("notes[1].md", "new")
    assert place.written() == written.resolve()


def test_run_grades_the_journal_that_its_agent_wrote_into_a_folder():
    write("notes/earlier.md", journal(6))
    write("draft.txt", journal(2))
    result = effortgate.run(["cp", "draft.txt", "notes/today.md"], category="code", arms="h:m", journal="notes")
    assert (result.session.reward, result.session.reward_source) == (0.5, "journal")
