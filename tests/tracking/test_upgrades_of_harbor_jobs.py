"""Trials that version 0.1.0 stored, imported again.

The fixture is that version's ledger after it imported the simulated Harbor cases, with a `verifier/reward.json` added
to one. It holds two half sessions, a tripled cost, a blend of three trials, and the verifier's file as a session.
"""

import json
import lzma
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import effortgate
from effortgate.tracking.ledger.database import connect
from effortgate.tracking.ledger.seen_files import SeenFiles, state_of
from support import write

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = sorted((FIXTURES / "cases").glob("harbor-*"))


@pytest.fixture
def ledger_file():
    for case in CASES:
        shutil.copytree(case / "input", Path("jobs", case.name))
    write("jobs/harbor-no-trajectory/job/t__x/verifier/reward.json", '{"reward": 1}')
    stored = lzma.decompress((FIXTURES / "harbor-format-1.db.xz").read_bytes())
    return write(Path(os.environ["EFFORTGATE_HOME"], "mlruns", "ledger.db"), stored)


def as_if_imported_from_here(ledger_file):
    with closing(connect(ledger_file)) as db, db:
        files = SeenFiles(db)
        for seen in list(files.each()):
            name = os.fsdecode(seen.name)
            seen.states = [state_of(Path("jobs", name[name.index("harbor-") :]))]
            files.note(seen)


def assert_the_cases_values(sessions):
    found = {session.session_id: session.model_dump() for session in sessions}
    expected = {
        name: values for case in CASES for name, values in json.loads((case / "expected.json").read_text()).items()
    }
    assert found.keys() == expected.keys()
    for session_id, values in expected.items():
        assert {name: found[session_id][name] for name in values} == pytest.approx(values)


def test_each_trial_ends_as_one_session_and_stays_so_through_a_sync(ledger_file):
    as_if_imported_from_here(ledger_file)
    assert "unknown" in {session.session_id for session in effortgate.sessions()}
    (warning,) = effortgate.import_("jobs").warnings
    assert "2 sessions that never ran" in warning.reason
    assert_the_cases_values(effortgate.sessions())
    effortgate.sync()
    assert effortgate.import_("jobs").warnings == []
    assert_the_cases_values(effortgate.sessions())


def test_a_job_that_has_moved_is_corrected_but_for_the_verifiers_file(ledger_file):
    effortgate.import_("jobs")
    assert_the_cases_values(session for session in effortgate.sessions() if not session.session_id.startswith("row-"))
