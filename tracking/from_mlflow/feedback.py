"""Which feedback on traces is the reward."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables.cells import Numbers
from effortgate.tracking.formats.tables.columns import fold
from effortgate.tracking.formats.tables.conversion import OffScaleError, converter
from effortgate.tracking.formats.tables.grid import as_cell
from effortgate.tracking.from_mlflow.contents import Feedback, Trace

PREFIX = "feedback."
_NOTES = "mlflow."
"""How the names start of what the UI stores as feedback for itself, such as a reviewer's notes."""


def reward_column(options: Options) -> str | None:
    """What `--column` names as the reward, written either way round."""
    backwards = (name for name, field in options.columns.items() if field == "reward")
    named = options.columns.get("reward")
    return named if named not in (None, "tag", "ignore") else next(backwards, None)


def names_in(traces: Iterable[Trace]) -> list[str]:
    return sorted({each.name for trace in traces for each in trace.feedback if not each.name.startswith(_NOTES)})


def named(column: str, names: Sequence[str]) -> str | None:
    """The feedback that a column's name means. As in any table, its case and punctuation do not matter."""
    bare = column.removeprefix(PREFIX)
    exact = (name for name in (column, bare) if name in names)
    return next(exact, None) or next((name for name in names if fold(name) == fold(bare)), None)


def chosen_name(traces: Iterable[Trace], options: Options) -> str | None:
    """The name of the feedback that is the reward. None if the traces have none at all."""
    names = names_in(traces)
    listed = ", ".join(map(quoted, names))
    if column := reward_column(options):
        if name := named(column, names):
            return name
        raise InputError(f"--column: no trace has the feedback {quoted(column)}; they have {listed or 'none'}")
    if len(names) > 1:
        raise InputError(f"its traces have the feedback {listed}; choose the reward with --column reward=NAME")
    return names[0] if names else None


class Scorer:
    """Reads the feedback of one name as rewards."""

    def __init__(self, name: str, scale: tuple[float, float] | None) -> None:
        self.name = name
        self._read = converter("reward", Numbers(), scale=scale)

    def standing(self, turns: Sequence[Trace]) -> dict[str, tuple[Trace, list[Feedback]]]:
        """For each source, the feedback that counts and the trace that has it. `turns` are one session's.

        Feedback on the whole session wins, and else that on the last turn that has any. An override counts for the
        source that it corrects: a judge's scores, some of them corrected, are still one measure.
        """
        places: defaultdict[str, defaultdict[tuple[bool, int, str], list[tuple[Trace, Feedback]]]]
        places = defaultdict(lambda: defaultdict(list))
        for trace in turns:
            for feedback in trace.feedback:
                if feedback.name == self.name and feedback.valid:
                    first = corrected_by(feedback, trace)
                    place = (True, 0, "") if first.is_about_session else (False, trace.start, trace.id)
                    places[first.source][place].append((trace, feedback))
        standing = {}
        for source, by_place in places.items():
            found = sorted(by_place[max(by_place)], key=lambda pair: (pair[1].at, pair[1].id))
            # Each person has a say. A scorer that ran again replaces its earlier score.
            latest = {feedback.by if source == "human" else None: feedback for _, feedback in found}
            standing[source] = found[-1][0], list(latest.values())
        return standing

    def rewards(self, standing: Mapping[str, tuple[Trace, list[Feedback]]]) -> dict[str, float]:
        """By source. A scorer's error is no reward."""
        rewards = {}
        for source, (trace, feedback) in standing.items():
            given = [reward for each in feedback if (reward := self._reward(each, trace)) is not None]
            if given:
                rewards[source] = fmean(given)
        return rewards

    def _reward(self, feedback: Feedback, trace: Trace) -> float | None:
        """One that cannot be read refuses all: of scores from 1 to 5, only the worst are also rewards from 0 to 1."""
        try:
            reward: float | None = self._read(as_cell(feedback.value))
        except OffScaleError as error:
            raise InputError(
                f"the feedback {quoted(self.name)} on trace {trace.id}: {error.reason}. None of it was read: give the "
                "lowest and the highest score possible, with --reward-scale LOW:HIGH or the setting reward_scale"
            ) from None
        except InputError:  # the value is not shown, as it may quote the reply
            raise InputError(
                f"the feedback {quoted(self.name)} on trace {trace.id} is no number, nor yes or no, nor pass or fail. "
                "None of it was read, as leaving out only such values would bias the rest"
            ) from None
        return reward


def corrected_by(feedback: Feedback, trace: Trace) -> Feedback:
    """The feedback at the start of a chain of overrides, which may be this one."""
    by_id = {each.id: each for each in trace.feedback} if feedback.overrides else {}
    while earlier := by_id.pop(feedback.overrides or "", None):
        feedback = earlier
    return feedback
