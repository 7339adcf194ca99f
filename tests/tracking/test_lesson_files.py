import pytest

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.lessons import add_keywords, read_lessons, set_status
from support import write

LESSON = "---\nstatus: active\nmatch:\n  keywords: [a]\n---\nZoë says so.\n"


def lesson_saved_as(data):
    (lesson,), _ = read_lessons(write("lessons/a.md", data).parent)
    return lesson


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "match",
    [
        "match:\n  keywords:\n  - é  # why\n",
        "match: {keywords: [é]}\n",
        "match:\n    keywords: é\n",
        "match:\n  patterns: [é]\n",
    ],
)
def test_edits_keep_the_rest_of_the_file(tmp_path, match, encoding):
    path = write(
        tmp_path / "lessons/a.md", f"---\n# note\n{match}---\nstatus: body\n".replace("\n", "\r\n").encode(encoding)
    )

    def read():
        return read_lessons(path.parent)[0][0]

    before = read()
    add_keywords(read(), ["two: words"])
    set_status(read(), "archived")
    assert read() == before._replace(status="archived", keywords=(*before.keywords, "two: words"))
    text = path.read_bytes().decode(encoding)
    assert text.startswith("---\r\n# note\r\n")
    assert text.count("\n") == text.count("\r\n")


@pytest.mark.parametrize(
    ("encoding", "start", "end"),
    [("utf-8", "", b""), ("utf-8", "", b"\xff"), ("utf-16-be", "\ufeff", b""), ("cp1252", "", b"")],
)
def test_no_byte_but_the_edit_changes(encoding, start, end):
    lesson = lesson_saved_as((start + LESSON).encode(encoding) + end)
    set_status(lesson, "archived")
    assert lesson.path.read_bytes() == (start + LESSON.replace("active", "archived")).encode(encoding) + end


def test_a_keyword_that_the_files_encoding_cannot_hold_is_refused():
    lesson = lesson_saved_as(LESSON.encode("cp1252"))
    with pytest.raises(InputError, match="cannot be edited safely"):
        add_keywords(lesson, ["ошибка"])
    assert lesson.path.read_bytes() == LESSON.encode("cp1252")


def test_a_file_that_changed_since_it_was_read_is_left_alone():
    lesson = lesson_saved_as(LESSON)
    lesson.path.write_text("Rewritten.")
    with pytest.raises(InputError, match="cannot be edited safely"):
        set_status(lesson, "archived")
    assert lesson.path.read_text() == "Rewritten."
