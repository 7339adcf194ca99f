"""The one adviser: which arm the verdicts say to use."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from effortgate.experiments.definition import ARM, DIMENSIONS
from effortgate.gates.verdict.evidence import Work
from effortgate.gates.verdict.results import CellResult, Guess, Pick, Staleness
from effortgate.tracking.basics.names import UNKNOWN


class Advice(NamedTuple):
    """What the verdicts on one kind of work come to."""

    cells: Sequence[CellResult]
    """Rival treatments, each against the same control. At least one has a verdict, or was ruled out."""

    @property
    def work(self) -> Work:
        return self.cells[0].work

    @property
    def control(self) -> str:
        return self.cells[0].control

    @property
    def stale(self) -> Staleness | None:
        """If so, it advises no arm and allows no treatment. What it found worse stays so."""
        return self.cells[0].stale

    @property
    def gains(self) -> list[CellResult]:
        """The treatments that are better, or are no worse and cheaper. Of whole arms, only a cheaper one is a gain."""
        if self.work.vary == ARM:
            return [cell for cell in self.cells if _has_passed(cell) and relative_cost(cell) < 1]
        return [cell for cell in self.cells if cell.verdict == "better" or _is_cheaper_and_no_worse(cell)]

    @property
    def winner(self) -> CellResult | None:
        """The best of those that are better, else the cheapest that is no worse. Of whole arms, always the cheapest."""
        if self.stale:
            return None
        better = [cell for cell in self.cells if cell.verdict == "better"]
        if better and self.work.vary != ARM:
            return max(better, key=lambda cell: cell.difference or 0.0)
        return min(self.gains, key=relative_cost, default=None)

    @property
    def unpriced(self) -> CellResult | None:
        """A treatment that is no worse, where it is not known which arm is cheaper."""
        return next((cell for cell in self.cells if _has_passed(cell) and not _is_priced(cell)), None)

    @property
    def arm(self) -> str | None:
        """The arm to use. The control is kept only once every treatment is known to be no gain."""
        if self.stale:
            return None
        if winner := self.winner:
            return winner.treatment
        return None if self.open or self.unpriced else self.control

    @property
    def open(self) -> list[CellResult]:
        """The treatments without a verdict that could yet change the advice."""
        undecided = [cell for cell in self.cells if not (cell.is_decided or cell.is_left)]
        if self.work.vary != ARM:
            return undecided
        to_beat = relative_cost(self.winner) if self.winner else 1.0
        return [cell for cell in undecided if not _is_priced(cell) or relative_cost(cell) < to_beat]

    def allows(self, arm: str) -> bool:
        """Whether running this arm is known to lose nothing against the control."""
        return arm == self.control or (not self.stale and self._verdict_on(arm) in ("no_worse", "better"))

    def rejects(self, arm: str) -> bool:
        """Whether another arm is known to do better than this one."""
        if arm == self.control:
            return not self.stale and any(cell.verdict == "better" for cell in self.cells)
        return self._verdict_on(arm) == "worse"

    def _verdict_on(self, arm: str) -> str | None:
        return next((cell.verdict for cell in self.cells if cell.treatment == arm), None)


def advise(cells: Iterable[CellResult]) -> list[Advice]:
    """One piece for each kind of work that has a verdict."""
    return [Advice(rivals) for rivals in sections(cells) if any(cell.is_decided or cell.is_left for cell in rivals)]


def pick_of(advice: Sequence[Advice]) -> Pick | None:
    """The one arm that all of this advice agrees on. A tag's value is no arm."""
    name = agreed_arm(advice)
    if name is None or any(one.work.vary not in (*DIMENSIONS, ARM) for one in advice):
        return None
    (harness, model, effort), *others = {one.work.arm(name) for one in advice if one.arm}
    if others:
        return None
    return Pick(
        harness=None if harness == UNKNOWN else harness, model=None if model == UNKNOWN else model, effort=effort
    )


def guess_from(cells: Sequence[CellResult], margin: float) -> Guess | None:
    """The cheapest arm that looks within the margin, of one control's rivals. An objection allows no guess.

    Where one failure costs F dollars, an arm is worth F × its reward less its cost. An arm that was never tested has
    only its first few tasks to go by, and so counts only if none was.
    """
    known = [cell for cell in cells if cell.difference is not None and cell.cost_control and not cell.is_left]
    rivals = [cell for cell in known if cell.state != "not_tested"] or known
    if all(cell.is_decided for cell in rivals) or any(cell.objection or not cell.mean_control for cell in rivals):
        return None
    dollars = max(rivals, key=lambda cell: cell.n_control).cost_control or 0.0
    arms = {cell.treatment: (dollars * relative_cost(cell), cell.difference or 0.0) for cell in rivals}
    arms = {cells[0].control: (dollars, 0.0)} | arms
    worse = [cell.treatment for cell in rivals if cell.verdict == "worse"]
    best = min((arm for arm in arms if arms[arm][1] > -margin and arm not in worse), key=arms.__getitem__)
    cost, reward = arms[best]
    prices = {arm: (c - cost) / (r - reward) for arm, (c, r) in arms.items() if (c - cost) * (r - reward) > 0}
    dearer = [arm for arm in prices if arms[arm][0] > cost]
    instead = min(dearer, key=prices.__getitem__) if dearer else max(prices, key=prices.__getitem__, default=None)
    return Guess(arm=best, failure_usd=prices.get(instead or ""), instead=instead, instead_is_dearer=bool(dearer))


def sections(cells: Iterable[CellResult]) -> list[list[CellResult]]:
    """The cells whose treatments are alternatives to each other."""
    found: dict[tuple[Work, str], list[CellResult]] = {}
    for cell in cells:
        found.setdefault((cell.work, cell.control), []).append(cell)
    return list(found.values())


def safe_for_all(advice: Sequence[Advice]) -> str | None:
    """One arm for several kinds of work: the one that all agree on, or else the cheapest that loses nothing in any."""
    if agreed := agreed_arm(advice):
        return agreed
    named = dict.fromkeys(arm for one in advice for cell in one.cells for arm in (cell.control, cell.treatment))
    allowed = [arm for arm in named if all(one.allows(arm) for one in advice)]

    def drawbacks(arm: str) -> tuple[int, float]:
        costs = [next((relative_cost(c) for c in one.cells if c.treatment == arm), 1.0) for one in advice]
        return sum(one.rejects(arm) for one in advice), sum(costs)

    return min(allowed, key=drawbacks, default=None)


def agreed_arm(advice: Sequence[Advice]) -> str | None:
    """The only arm that is advised, if no verdict speaks against it."""
    advised = {one.arm for one in advice if one.arm}
    if len(advised) != 1:
        return None
    (arm,) = advised
    return None if any(one.rejects(arm) for one in advice) else arm


def still_standing(advice: Sequence[Advice]) -> list[Advice]:
    """Without each piece whose arm another experiment on the same work went on to replace. The weightiest come last."""
    standing = list(advice)
    for one in advice:
        if any(other is not one and _replaces(other, one) for other in standing):
            standing.remove(one)
    return standing


def _replaces(other: Advice, one: Advice) -> bool:
    if other.work._replace(place="") != one.work._replace(place="") or one.arm is None or other.arm == one.arm:
        return False
    return other.rejects(one.arm) or (other.winner is not None and other.control == one.arm)


def relative_cost(cell: CellResult) -> float:
    """The treatment's cost for each dollar of the control's, or 1 where that is not known."""
    if cell.relative_cost is not None:
        return cell.relative_cost
    if not cell.cost_control or cell.cost_treatment is None:
        return 1.0
    return cell.cost_treatment / cell.cost_control


def _has_passed(cell: CellResult) -> bool:
    return cell.verdict in ("no_worse", "better")


def _is_priced(cell: CellResult) -> bool:
    return cell.cost_control is not None and cell.cost_treatment is not None


def _is_cheaper_and_no_worse(cell: CellResult) -> bool:
    return cell.verdict == "no_worse" and relative_cost(cell) < 1
