"""Verdicts and advice in words."""

import math
from collections import Counter
from collections.abc import Sequence

from effortgate.experiments.definition import ARM
from effortgate.gates.verdict.advice import Advice, advise, agreed_arm, sections
from effortgate.gates.verdict.results import CellResult, Findings, Guess, Readout
from effortgate.tracking.basics.wording import dollars, plural, times

MAX_FINDINGS = 3
"""A summary of more cells counts their verdicts."""
RELATIONS = {"better": "better than", "worse": "worse than", "no_worse": "no worse than"}
WITHOUT_A_VERDICT = {"no_saving": "no saving", "not_tested": "not tested"}


def summary(cells: Sequence[CellResult], margin: float) -> str:
    """The answer in one sentence, without its full stop."""
    advice = advise(cells)
    if len(sections(cells)) == 1 and advice and advice[0].work.vary == ARM and advice[0].arm:
        return _one_arm(advice[0], margin)
    if any(cell.state not in WITHOUT_A_VERDICT for cell in cells):
        cells = [cell for cell in cells if cell.state not in WITHOUT_A_VERDICT]
    if len(cells) <= MAX_FINDINGS:
        return "; ".join(finding(cell, margin) for cell in cells)

    verdicts = Counter(verdict_in_words(cell, margin) for cell in cells)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    controls = {cell.control for cell in cells}
    against = min(controls) if len(controls) == 1 else "their controls"
    overall = f"{plural(len(cells), 'comparison')} with {against}: {counts}"
    winners = [one.winner for one in advice if one.winner]
    leading = winners or [cell for cell in cells if cell.is_decided]
    if not 0 < len(leading) <= MAX_FINDINGS:
        return overall
    return "; ".join(finding(cell, margin) for cell in leading) + f" ({overall})"


def _one_arm(advice: Advice, margin: float) -> str:
    if winner := advice.winner:
        undecided = plural(len(advice.open), "arm that may be cheaper has", "arms that may be cheaper have")
        sentence = f"Use {winner.treatment}: it{finding(winner, margin).removeprefix(winner.treatment)}"
        return sentence + (f"; {undecided} no verdict" if advice.open else "")
    worse = [cell.treatment for cell in advice.cells if cell.verdict == "worse"]
    dear = [cell.treatment for cell in advice.cells if cell.verdict != "worse" and cell.state != "not_tested"]
    reasons = [_arms_that(worse, "is worse", "are worse"), _arms_that(dear, "saves too little", "save too little")]
    return f"Keep {advice.control}{_spaced(advice.work.place)}: {', and '.join(filter(None, reasons))}"


def _arms_that(arms: Sequence[str], one: str, several: str) -> str:
    return f"{arms[0]} {one}" if len(arms) == 1 else f"{len(arms)} arms {several}" if arms else ""


def headline(result: Readout | Findings) -> str:
    """The summary, or for several kinds of work a short sentence that goes above a table of them."""
    cells = result.advising_cells
    kinds, advice = len(sections(cells)), advise(cells)
    if advice and all(one.stale for one in advice):
        stale = advice[0].stale
        return f"This verdict is stale: {stale.why}." if stale and kinds == 1 else "These verdicts are stale."
    advice = [one for one in advice if not one.stale]
    if kinds <= 1 or all(cell.verdict is None for cell in cells):
        return result.summary
    if not advice:
        return f"There is no verdict for any of the {kinds} kinds of work."
    arms = {one.arm for one in advice if one.arm}
    if arms and not agreed_arm(advice):
        return "Which to use depends on the work."
    advised = [one for one in advice if one.arm] or advice
    extent = f"{len(advised)} of the {kinds}" if len(advised) < kinds else "both" if kinds == 2 else f"all {kinds}"
    actions = {action(one) for one in advised}
    opening = capitalised(min(actions)) if len(actions) == 1 or arms else "There is a verdict"
    return f"{opening} for {extent} kinds of work."


def finding(cell: CellResult, margin: float) -> str:
    """One cell's verdict, as a clause."""
    if cell.work.replay_tasks is not None and not cell.is_decided:
        return _replay_so_far(cell, margin)
    where = _spaced(cell.work.place)
    if cell.work.replay_tasks is not None:
        where = f" on tasks like the {cell.n_tasks or 0:,} replayed"
    if cell.low_like_these is not None:
        where = f" on these {plural(cell.n_tasks or 0, 'task')}, {times_run(cell)}"
    if cell.verdict in RELATIONS:
        clause = f"{cell.treatment} is {RELATIONS[cell.verdict]} {cell.control}{where}{_extent_and_cost(cell, margin)}"
    elif cell.verdict:
        clause = f"{cell.treatment} against {cell.control} is inconclusive{where} ({cell.reason})"
    else:
        clause = f"{cell.treatment} against {cell.control} has no verdict yet{where}"
    if cell.low_like_these is not None and cell.verdict != "worse":
        clause += f" (on other tasks like these {loss_at_most(cell.low_like_these)})"
    if cell.all_tied:
        clause += ", but every task tied, so these tasks do not tell the arms apart"
    return clause


def _replay_so_far(cell: CellResult, margin: float) -> str:
    arms, n_tasks = f"{cell.treatment} against {cell.control}", cell.n_tasks or 0
    again = "" if cell.low_like_these is None else f", {times_run(cell)}"
    if cell.verdict:
        clause = f"{arms} is inconclusive after {plural(n_tasks, 'replayed task')}{again} ({cell.reason})"
    else:
        total = plural(cell.work.replay_tasks or 0, "replayed task")
        clause = f"{arms} has no verdict yet, after {n_tasks:,} of {total}{again}"
    if cell.low is None:
        return clause
    tasks = "" if cell.low <= -0.99 else "on these tasks " if again else "on such tasks "
    return f"{clause}: {tasks}{loss_at_most(cell.low)}{_extent_and_cost(cell, margin)}"


def times_run(cell: CellResult) -> str:
    """Rounded up, so that a second round that has only begun does not read as one."""
    return f"run {math.ceil(10 * (cell.rounds or 1)) / 10:g} times each"


def loss_at_most(low: float) -> str:
    most_lost = math.ceil(-100 * low) / 100  # rounded down, it could seem to be within the margin
    if most_lost >= 1:
        return "no loss can be ruled out yet"
    return f"it loses at most {most_lost:.2f}" if most_lost > 0 else "it loses nothing"


def guess_in_words(guess: Guess) -> str:
    opening = f"The best guess, which is no verdict, is {guess.arm}"
    if guess.failure_usd is None:
        return f"{opening}, whatever a failure costs you."
    more = "more" if guess.instead_is_dearer else "less"
    return f"{opening}. If one failure costs you {more} than {dollars(guess.failure_usd)}, it is {guess.instead}."


def _extent_and_cost(cell: CellResult, margin: float) -> str:
    extent = f", though by less than the margin of {margin:g}" if cell.is_worse_within(margin) else ""
    return extent + (f", at {times(cell.cost_ratio)} the cost" if cell.cost_ratio else "")


def verdict_in_words(cell: CellResult, margin: float) -> str:
    if cell.is_worse_within(margin):
        return "worse by less than the margin"
    return WITHOUT_A_VERDICT.get(cell.state or "") or (cell.verdict or "no verdict yet").replace("_", " ")


def break_even_in_words(cell: CellResult) -> str | None:
    """When the treatment pays, for a cell that has an interval and both costs."""
    if cell.break_even_usd is not None:
        return f"{cell.treatment} pays unless one failure costs you more than {dollars(cell.break_even_usd)}"
    if cell.low is None or cell.cost_control is None or cell.cost_treatment is None:
        return None
    if cell.cost_treatment >= cell.cost_control:
        return f"none, as {cell.treatment} is not cheaper"
    if cell.low >= 0 and cell.verdict != "inconclusive":
        return f"{cell.treatment} pays whatever a failure costs"
    return None


def still_needed_in_words(cell: CellResult) -> str | None:
    """What an inconclusive cell of a live experiment lacks, allowing for the sessions that came after its look."""
    if not cell.sessions_needed:
        return None
    if cell.sessions_since >= cell.sessions_needed:
        return f"none: each arm has {cell.sessions_since:,} or more later sessions that an extension would count"
    needed = f"about {cell.sessions_needed - cell.sessions_since:,} more for each arm"
    return needed + (f", beside the {cell.sessions_since:,} that have come since" if cell.sessions_since else "")


def what_to_use(cells: Sequence[CellResult]) -> list[str]:
    """A sentence for each kind of work that has a verdict."""
    return [_advice_in_words(one) for one in advise(cells) if one.arm or _decided(one)]


def _advice_in_words(advice: Advice) -> str:
    where, control = _spaced(advice.work.place), advice.control
    if stale := advice.stale:
        return f"Do not rely on the verdict{where} any more. To test again: `{stale.retest}`."
    if winner := advice.winner:
        if winner.all_tied:
            return f"Use {winner.treatment}{where} only for work like these tasks."
        rivals = [cell.treatment for cell in advice.gains if cell is not winner and advice.work.vary != ARM]
        also = f" ({', '.join(rivals)} passed too; treatments are not tested against each other)" if rivals else ""
        return f"Use {winner.treatment}{where}{also}."
    if cell := advice.unpriced:
        return f"Use whichever of {cell.treatment} and {control} is cheaper{where}."
    if advice.arm:
        return f"Keep {control}{where}."
    return f"Prefer {control} to {_decided(advice)}{where}."


def action(advice: Advice, name_rivals: bool = False) -> str:
    """The advice without its place, such as `use medium effort`, or `prefer medium effort to high`."""
    vary = advice.work.vary
    control = arm_in_words(advice.control, vary)
    if winner := advice.winner:
        treatment = arm_in_words(winner.treatment, vary)
        return f"prefer {treatment} to {advice.control}" if name_rivals else f"use {treatment}"
    if cell := advice.unpriced:
        return f"use the cheaper of {cell.treatment} and {control}"
    return f"keep {control}" if advice.arm and not name_rivals else f"prefer {control} to {_decided(advice)}"


def arm_in_words(arm: str, vary: str) -> str:
    if vary == "effort":
        return "no reasoning effort" if arm == "none" else f"{arm} effort"
    return f"{vary.removeprefix('tag:')} {arm}" if vary.startswith("tag:") else arm


def capitalised(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def _decided(advice: Advice) -> str:
    return " and ".join(cell.treatment for cell in advice.cells if cell.is_decided)


def _spaced(place: str) -> str:
    return f" {place}" if place else ""
