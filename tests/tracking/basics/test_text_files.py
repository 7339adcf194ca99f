import json

import pytest

import effortgate
from effortgate.tracking.basics.text_files import read_text
from support import only_session, write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(encoding):
    assert read_text(write("note.md", "Zoë’s\r\ncafé\n".encode(encoding))) == "Zoë’s\ncafé\n"
    row = json.dumps({"model": "m", "who": "Zoë"}, ensure_ascii=False)
    effortgate.import_(write("t.jsonl", f"{row}\r\n".encode(encoding)))
    assert only_session().tags == {"who": "Zoë"}


def test_what_nobody_saves_is_refused_with_the_cause():
    with pytest.raises(effortgate.InputError, match="UTF-8"):
        read_text(write("note.md", "no mark".encode("utf-16-le")))
    (notice,) = effortgate.import_(write("t.jsonl", '{"reward":1}\r{"reward":0}\r')).model_dump()["skipped"]
    assert notice == {"path": "t.jsonl", "line": 1, "reason": notice["reason"]}
    assert "carriage return" in notice["reason"]
