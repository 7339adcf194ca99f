"""A replay's search: which attempts it needs, in which order they count, and where each treatment stands.

It is worked out afresh from the results that are back, and counts only those that it asked for, in its own order. So
it reaches the same end however many attempts ran at once, and however often it was killed.
"""

import math
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile

from effortgate.experiments.assignment import ladders_of
from effortgate.experiments.definition import ARM, FIRST_RULES, Experiment
from effortgate.experiments.replay.history import History, Slot, was_cut_short
from effortgate.experiments.replay.rounds import Turns
from effortgate.gates.means import has_whole_cost
from effortgate.gates.stats import paired
from effortgate.gates.stats.betting import Bets, Bettors
from effortgate.gates.stats.intervals import ALPHA
from effortgate.gates.verdict.evidence import ArmSessions, Evidence, Pair, Work
from effortgate.gates.verdict.judge import Ruling, judge
from effortgate.gates.verdict.results import ArmState
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.sessions.brief import SessionBrief

SUCH_TASKS = "on tasks like those replayed"
PILOT = 8
"""The turns that every arm takes before any ladder is chosen."""
MOST_COST = 0.9
"""An arm is worth testing while it may cost at most this much of the pick..."""
COST_ERRORS = 1.5
"""...allowing for so many standard errors."""
FREE_SHORTFALL = 2.0
SHORTFALL_OF_MARGIN = 0.3
"""The control is put off while the treatment has missed at most 2, and this share of the margin for each turn."""

Results = Mapping[Slot, SessionBrief | None]
"""Each session has its grade as the reward. None is an attempt that is lost for good."""
Sessions = list[SessionBrief | None]
Steps = Iterator[None]
"""A part of the search, which yields whenever it must wait for a result."""


@dataclass(eq=False)
class Rung:
    """One treatment against the control, as far as it has got."""

    name: str
    bettors: Bettors
    puts_off: bool
    """Whether the control is still left out of the turns that the treatment passed."""
    state: ArmState = "not_tested"
    pairs: list[Pair] = field(default_factory=list)
    shortfall: float = 0.0
    relative_cost: float | None = None
    """Once it has passed in a ladder: its cost for each dollar of the control's, going by the pick that it met."""

    @property
    def is_open(self) -> bool:
        return self.state in ("not_tested", "undecided")

    @property
    def has_passed(self) -> bool:
        return self.state in ("no_worse", "better")


class Search:
    """Where arms vary, it goes down one ladder after another. Otherwise all treatments take each turn together."""

    def __init__(self, replay: Experiment, results: Results, dropped: Collection[str] = ()) -> None:
        self.replay, self.turns, self.bets = replay, Turns(replay, dropped), bets_of(replay, replay.margin)
        self._results = results
        self._n_tasks = sum(task not in dropped for task in replay.tasks)
        self._has_ladders = replay.vary == ARM
        self.rungs = {
            name: Rung(name, Bettors(self.bets, replay.margin), self._has_ladders) for name in replay.treatments
        }
        self.ladders = [[self.rungs[name] for name in ladder] for ladder in ladders_of(replay)]
        self._taken: dict[str, dict[int, Sessions]] = {arm: {} for arm in replay.arms}
        self._pick = replay.control
        self._pilot = range(0)
        self.under_test: list[Rung] = []
        self._steps = [self._down_the_ladders()]
        if not self._has_ladders:
            self._steps = [self._test(rung, [], len(self.turns)) for rung in self.rungs.values()]
        self.advance()

    @classmethod
    def of(cls, history: History) -> "Search":
        return cls(history.replay, history.results, history.dropped)

    def advance(self) -> None:
        """Go as far as the results allow."""
        self._steps = [steps for steps in self._steps if next(steps, StopIteration) is None]

    @property
    def is_waiting(self) -> bool:
        return bool(self._steps)

    @property
    def is_over(self) -> bool:
        """Whether it has ended by its rule. One that is neither over nor waiting has run out of turns."""
        return not self.open_rungs

    @property
    def open_rungs(self) -> list[Rung]:
        """Of each ladder, the rung that is being tested or is next."""
        highest = (next((rung for rung in ladder if not rung.has_passed), None) for ladder in self.ladders)
        return [rung for rung in highest if rung and rung.is_open]

    def wanted(self, ahead: int) -> Iterator[Slot]:
        """The slots without a result: first the one that it waits for, and then those of so many turns more."""
        testing = self.under_test
        at = min((len(rung.pairs) for rung in testing), default=0)
        for index in self._pilot or range(at, min(at + ahead + 1, len(self.turns))):
            arms = self.replay.arms if self._pilot else [rung.name for rung in testing]
            if any(self._may_need_control(rung, index) for rung in testing):
                arms = [*arms, self.replay.control]
            slots = [slot for arm in arms for slot in self.turns[index].slots(arm) if slot not in self._results]
            if self._pilot or not self._has_ladders:  # so that no arm always goes first
                slots.sort(key=lambda slot: digest([self.replay.seed, *slot]))
            yield from slots

    def rulings(self) -> list[Ruling]:
        """One for each treatment, in the definition's order. Only a rung's own test gives it a verdict."""
        rulings = []
        for rung in self.rungs.values():
            ruling = judge(self._evidence(rung))
            if ruling.is_decided and ruling.verdict != rung.state:
                ruling = ruling._replace(verdict="inconclusive")
            rulings.append(ruling)
        return rulings

    def counted(self) -> set[Slot]:
        """The slots that some treatment's figures rest on."""
        return {slot for name in self.rungs for slots in self.slots_by_turn(name) for slot in slots}

    def slots_by_turn(self, treatment: str) -> Iterator[list[Slot]]:
        """Those of one treatment and its control."""
        for index, pair in enumerate(self._pairs_of(self.rungs[treatment])):
            turn = self.turns[index]
            yield turn.slots(treatment) + ([] if pair.put_off else turn.slots(self.replay.control))

    def has_ruled_out(self, rung: Rung) -> bool:
        """Whether its ladder has ended."""
        (ladder,) = (ladder for ladder in self.ladders if rung in ladder)
        return not any(other in ladder for other in self.open_rungs)

    def _down_the_ladders(self) -> Steps:
        """Rounds that were added later are a pass of their own, so that they undo no verdict of an earlier one."""
        ends = [self.turns.up_to(rounds) for rounds in (*self.replay.earlier_rounds, self.replay.rounds)]
        self._pilot = range(min(PILOT, ends[0]))
        for index in self._pilot:
            for arm in self.replay.arms:
                yield from self._take(arm, index)
        self._pilot = range(0)
        self.ladders.sort(key=lambda ladder: self._cost_ratio(ladder[0].name, self.replay.control)[0])
        for end in ends:
            for ladder in self.ladders:
                for height, rung in enumerate(ladder):
                    if rung.is_open:
                        yield from self._test(rung, ladder[height:], end)
                        self._weigh(rung)
                    if not rung.has_passed:
                        break  # to pass any bad rung the search must pass the first, so the rungs share no α

    def _test(self, rung: Rung, rest_of_ladder: Sequence[Rung], end: int) -> Steps:
        """Take turns up to a verdict, or to `end`."""
        rung.state = "undecided" if self._may_save(rest_of_ladder) else "no_saving"
        self.under_test.append(rung)
        while rung.is_open and len(rung.pairs) < end:
            yield from self._add_pair(rung)
            taken = len(rung.pairs)
            if rung.bettors.have_won and (verdict := judge(self._evidence(rung)).verdict) != "inconclusive":
                rung.state = verdict
            elif taken > PILOT and taken.bit_count() == 1 and not self._may_save(rest_of_ladder):
                rung.state = "no_saving"
        self.under_test.remove(rung)

    def _add_pair(self, rung: Rung) -> Steps:
        control, index = self.replay.control, len(rung.pairs)
        sessions = yield from self._take(rung.name, index)
        rung.shortfall += 1 - _reward(sessions)
        if rung.puts_off and rung.shortfall > FREE_SHORTFALL + SHORTFALL_OF_MARGIN * self.replay.margin * (index + 1):
            rung.puts_off, rung.pairs, rung.bettors = False, [], Bettors(self.bets, self.replay.margin)
        while len(rung.pairs) <= index:  # from the first turn, if the control must now make up for what was put off
            if not rung.puts_off or _reward(sessions) < 1:
                yield from self._take(control, len(rung.pairs))
            rung.pairs.append(self._pair(rung, len(rung.pairs)))
            rung.bettors.add(rung.pairs[-1].difference)

    def _take(self, arm: str, index: int) -> Generator[None, None, Sessions]:
        slots = self.turns[index].slots(arm)
        while not all(map(self._results.__contains__, slots)):
            yield
        self._taken[arm][index] = [self._results[slot] for slot in slots]
        return self._taken[arm][index]

    def _pair(self, rung: Rung, index: int) -> Pair:
        control = self._taken[self.replay.control].get(index)
        was_cut = any(was_cut_short(self.replay, session) for session in control or ())
        return Pair(self.turns[index].task, control or [None], self._taken[rung.name][index], not control, was_cut)

    def _may_need_control(self, rung: Rung, index: int) -> bool:
        slots = self.turns[index].slots(rung.name)
        is_back = all(slot in self._results for slot in slots)
        return not rung.puts_off or (is_back and _reward([self._results[slot] for slot in slots]) < 1)

    def _weigh(self, rung: Rung) -> None:
        """A rung that has passed becomes the pick if it is cheaper."""
        ratio, _ = self._cost_ratio(rung.name, self._pick)
        if rung.has_passed:
            of_pick = 1.0 if self._pick == self.replay.control else self.rungs[self._pick].relative_cost or 0.0
            rung.relative_cost = of_pick * ratio if math.isfinite(ratio) else ratio
            self._pick = rung.name if ratio < 1 else self._pick

    def _may_save(self, rungs: Sequence[Rung]) -> bool:
        ratios = (self._cost_ratio(rung.name, self._pick) for rung in rungs)
        return not rungs or any(
            error == math.inf or ratio * math.exp(-COST_ERRORS * error) <= MOST_COST for ratio, error in ratios
        )

    def _cost_ratio(self, arm: str, other: str) -> tuple[float, float]:
        """With the error of its logarithm. After a gap, the control ran only where a treatment failed."""
        turns = [(self._taken[other][index][0], self._taken[arm][index][0]) for index in self._gapless(arm, other)]
        priced = [(a, b) for a, b in turns if a and b and has_whole_cost(a) and has_whole_cost(b)]
        return paired.ratio_and_error([a.cost_usd or 0.0 for a, _ in priced], [b.cost_usd or 0.0 for _, b in priced])

    def _gapless(self, arm: str, other: str) -> Iterator[int]:
        return takewhile(lambda index: index in self._taken[arm] and index in self._taken[other], count())

    def _pairs_of(self, rung: Rung) -> list[Pair]:
        """A rung that was never tested has those of the pilot."""
        if rung.pairs or not self._has_ladders:
            return rung.pairs
        return [self._pair(rung, index) for index in self._gapless(rung.name, self.replay.control)]

    def _evidence(self, rung: Rung) -> Evidence:
        replay, pairs = self.replay, list(self._pairs_of(rung))
        (cell,) = replay.cells
        work = Work(replay.vary, replay.harness, cell.model, replay.effort, (cell.category,), SUCH_TASKS, self._n_tasks)
        return Evidence(
            control=_arm(replay.control, [pair.control for pair in pairs if not pair.put_off]),
            treatment=_arm(rung.name, [pair.treatment for pair in pairs]),
            rule="betting",
            alpha=ALPHA / len(self.ladders),
            margin=replay.margin,
            work=work._replace(many_harnesses=self._has_ladders and replay.harness is None),
            pairs=pairs,
            bets=self.bets,
            randomised=True,
        )


def bets_of(replay: Experiment, margin: float) -> Bets:
    ladders = len(ladders_of(replay))
    if replay.rules == FIRST_RULES:
        return Bets((0.25, 0.5, 0.75, 0.95), *[2 * ladders / ALPHA] * 3)
    return Bets.at(margin, ladders, shares_worse=replay.vary != ARM)


def _reward(sessions: Sessions) -> float:
    """The least reward of a turn, in which a lost attempt has none."""
    return min((session.reward or 0.0) if session else 0.0 for session in sessions)


def _arm(name: str, by_turn: Sequence[Sequence[SessionBrief | None]]) -> ArmSessions:
    attempts = [session for repeats in by_turn for session in repeats]
    counted = [session for session in attempts if session]
    return ArmSessions(name, counted, lost=len(attempts) - len(counted))
