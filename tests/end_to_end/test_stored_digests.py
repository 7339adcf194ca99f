"""Rewording a message, adding a field or renaming a class changes nothing that users have stored.

The digests and bytes here were made by the first release.
"""

import json

import msgspec
import pytest

import effortgate
from effortgate.experiments.definition import Experiment
from effortgate.gates.guard import judgement_digest, verify
from effortgate.gates.live.first_given import readout_digest
from effortgate.tracking.harnesses.threads import Call, ThreadLog
from effortgate.tracking.journal.grading import rubric_version
from effortgate.tracking.sessions.settings import Rubric
from support import T0

POINT = {"checkpoint_id": "c", "reward": 0.5, "progress": 0.5, "cost": 1.0, "forecloses": False}
RELEASED_DIGEST = "6e1fe2433c70ab1e6ab8af16ca4407701b0e24603ab12846954b8e9d2e703c2a"
RELEASED_DIRECTIVE = "PROCEED: reward 0.5 is in line with progress 0.5"
RELEASED_THREAD = bytes.fromhex(
    "de0011a474797065a95468726561644c6f67a76861726e657373a168aa73657373696f6e5f6964a173a46e616d65a46d61696ea46d61696e"
    "c3a563616c6c73919ba16da36c6f770102030401cb3fe0000000000000c007d6ff69a38180a66f70656e6564c0a773746172746564c0a565"
    "6e646564c0a6737461747573c0a770726f6a656374c0a66272616e6368c0ac7368617265645f63616c6c73c2a6706172656e74c0a6636f70"
    "696564c2a76d657465726564c3a673756d6d6564c2"
)


def released_judgement():
    return effortgate.judge(POINT).model_dump() | {"directive": RELEASED_DIRECTIVE, "digest": RELEASED_DIGEST}


def test_a_released_judgement_verifies_also_where_whole_numbers_lost_their_point():
    assert verify([released_judgement()]).ok
    assert verify([json.loads(json.dumps(released_judgement()).replace(".0,", ","))]).ok


def test_a_chain_in_other_words_verifies():
    first = released_judgement() | {"directive": "PROCEED: as an earlier version put it"}
    first["digest"] = judgement_digest(first)
    second = effortgate.judge(POINT | {"checkpoint_id": "d"}, earlier=[effortgate.Judgement.model_validate(first)])
    assert verify([first, second.model_dump()]).ok


@pytest.mark.parametrize(("directive", "resealed"), [("PROCEED: edited later", False), ("HALT: forged", True)])
def test_an_edited_directive_does_not(directive, resealed):
    entry = released_judgement() | {"directive": directive}
    if resealed:
        entry["digest"] = judgement_digest(entry)
    assert not verify([entry]).ok


def test_a_judgements_new_field_changes_no_digest():
    entry = released_judgement() | {"new": 1}
    for part in ("policy", "checkpoint", "history", "receipts"):
        entry[part] = entry[part] | {"new": 1}
    assert judgement_digest(entry) == RELEASED_DIGEST


def test_a_definitions_new_field_changes_no_digest():
    class Later(Experiment):
        new: int = 1

    fields = {"id": "1", "name": "a", "harness": "h", "models": ["m"], "categories": ["c"], "started_at": T0}
    fields |= {"control": "high", "treatments": ["low"]}
    assert readout_digest(Later(**fields), [], [None]) == readout_digest(Experiment(**fields), [], [None])
    assert readout_digest(Experiment(**fields, margin=0.2), [], [None]) != readout_digest(Later(**fields), [], [None])


def test_a_rubrics_new_field_changes_no_version():
    class Later(Rubric, frozen=True):
        new: int = 1

    assert rubric_version(Later()) == rubric_version(Rubric()) == "1-d707c09c"


def test_a_released_thread_reads_field_for_field():
    counts = {"input": 1, "output": 2, "cache_read": 3, "cache_write": 4, "cache_write_1h": 1}
    call = Call(model="m", effort="low", **counts, reported_cost=0.5, key=7, at=T0)
    assert msgspec.msgpack.decode(RELEASED_THREAD, type=ThreadLog) == ThreadLog("h", "s", calls=[call])
