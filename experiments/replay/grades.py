"""What a replay stores about an attempt's grade, as tags of its session. They name no test and no file."""

from typing import Literal

CHECK_SUFFIX = ".check.txt"
"""Of the local file, beside the diff, that does name them, and holds what the check printed."""
GRADED_BY_TAG = "graded_by"
LOST_BECAUSE_TAG = "lost_because"
DISCARDED_TAG = "discarded_changes"
"""The number of frozen files that it changed."""
OVERRAN_TAG = "check_overran"

GradedBy = Literal["each_test", "each_file", "exit_status", "score"]
LostBecause = Literal["no_change", "own_tests", "skipped", "other_tests", "changed_the_check", "overran"]
WHY_LOST: dict[str, str] = {
    "no_change": "changed nothing",
    "own_tests": "fails the task's tests",
    "skipped": "the task's tests were skipped or never ran",
    "other_tests": "breaks other tests",
    "changed_the_check": "passes only by changing how the tests run",
    "overran": "the check ran out of time twice",
}
