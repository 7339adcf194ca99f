"""The faults that refuse a whole table.

A row with a typo is refused alone. But where rows would be refused for how they turned out, those that land are a
biased sample: of scores from 1 to 5, only the worst are also rewards from 0 to 1.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.formats.tables.cells import AmbiguousNumberError
from effortgate.tracking.formats.tables.conversion import FAILED, OffScaleError, status_word
from effortgate.tracking.formats.tables.grid import Cell

_OUTCOMES = ("reward", "status", "cost_usd", "duration_s", *TOKEN_FIELDS)
_BAD_ENDING = re.compile(r"err|fail|crash|exce|limit|exhaust|refus|time|invalid|incomplete|wrong|skip|oom|max", re.I)
_MORE_THAN_TYPOS = 3
_STANDARD_ERRORS = 3
"""How far the refused rows' mean reward may lie from the others' by chance."""
_NO_ROW = "No row was read, as leaving out only those would bias the rest"


class Fault(NamedTuple):
    """A cell that cannot be read."""

    line: int
    cell: Cell
    error: InputError


def refuse_biased_faults(field: str, header: str, faults: Sequence[Fault]) -> None:
    """Raise InputError if the faults in one column are a pattern, and not typos."""
    if field not in _OUTCOMES:
        return
    off_scale = [fault for fault in faults if isinstance(fault.error, OffScaleError)]
    if len(off_scale) > 1:
        _refuse(off_scale, "pass --reward-scale LOW:HIGH with the lowest and the highest score possible")
    ambiguous = [fault for fault in faults if isinstance(fault.error, AmbiguousNumberError)]
    if len(ambiguous) > 1:  # only large amounts can be
        _refuse(ambiguous, "save the column with decimals, or without marks for thousands")
    counts = Counter(fault.cell for fault in faults)
    pattern = [fault for fault in faults if counts[fault.cell] > 1]
    shapes = Counter(_shape(fault.cell) for fault in faults)
    pattern = pattern or [fault for fault in faults if shapes[_shape(fault.cell)] >= _MORE_THAN_TYPOS]
    if field in ("reward", "status"):
        pattern = pattern or [fault for fault in faults if _BAD_ENDING.search(str(fault.cell))]
    if pattern and field == "reward":
        _refuse(pattern, "write 0 where the attempt counts as a failure, and nothing where it has no result")
    if pattern:
        _refuse(pattern, f"correct those cells, or pass --column {header}=tag")


def refuse_unscored_failures(
    header: str, statuses: Sequence[Cell], rewards: Sequence[object], lines: list[int]
) -> None:
    """Raise InputError if rows say `failed` and have no reward, while others have one."""
    failed = {cell for cell in set(statuses) if status_word(cell) in FAILED}
    if not failed or all(reward is None for reward in rewards):
        return
    for line, status, reward in zip(lines, statuses, rewards, strict=True):
        if status in failed and reward is None:
            raise InputError(
                f"a row with the {header} {quoted(status)} has no reward. {_NO_ROW}: give it the reward 0, "
                "or the status infra_failure if the agent was not at fault",
                None,
                line,
            )


def refuse_lopsided_refusals(refused: Sequence[tuple[Notice, float]], landing: Sequence[float]) -> None:
    """Raise InputError if the refused rows' rewards are plainly not like the others', whatever their fault is."""
    if len(refused) < _MORE_THAN_TYPOS or not landing:
        return
    rewards = [reward for _, reward in refused]
    of_refused, of_landing = statistics.fmean(rewards), statistics.fmean(landing)
    standard_error = statistics.pstdev([*rewards, *landing]) * math.sqrt(1 / len(rewards) + 1 / len(landing))
    if standard_error and abs(of_refused - of_landing) > _STANDARD_ERRORS * standard_error:
        first = min((notice for notice, _ in refused), key=lambda notice: notice.line or 0)
        raise InputError(
            f"{first.reason}. The {len(refused):,} faulty rows have a mean reward of {of_refused:.2f}, and the others "
            f"{of_landing:.2f}. {_NO_ROW}: correct them, or pass --column NAME=ignore for the column at fault",
            None,
            first.line,
        )


def _shape(cell: Cell) -> str:
    """Alike for cells that differ only in their numbers, such as `3/5` and `12/20`."""
    return re.sub(r"\d+", "0", str(cell))


def _refuse(faults: Sequence[Fault], cure: str) -> None:
    first = faults[0]
    others = f", and {len(faults) - 1:,} more like it" if len(faults) > 1 else ""
    raise InputError(f"{first.error.reason}{others}. {_NO_ROW}: {cure}", None, first.line)
