import pytest

from effortgate.tracking.mirror.runs import BEING_WRITTEN, CONTENT, Run, rounded


@pytest.mark.parametrize(
    ("value", "shown"),
    [(2 / 3, 0.6667), (0.000123456, 0.0001235), (-1.23456, -1.235), (123457, 123457), (12345.6, 12346), (0, 0)],
)
def test_rounding_keeps_small_costs_and_whole_counts(value, shown):
    assert rounded(value, 4) == shown


@pytest.mark.parametrize(
    ("status", "tags", "complete"),
    [
        ("FAILED", {CONTENT: "0a1b"}, True),
        ("RUNNING", {CONTENT: "0a1b"}, False),
        ("FINISHED", {CONTENT: BEING_WRITTEN}, False),
        ("FINISHED", {}, False),
    ],
)
def test_a_run_is_complete_once_its_writer_got_to_the_end(status, tags, complete):
    assert Run("id", False, status, None, tags).is_complete is complete
