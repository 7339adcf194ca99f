"""The one page of a result: a live gate's, a replay's or `compare`'s. It shows verdicts, and reaches none."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Literal

from effortgate.experiments.definition import ARM, POOLED, Experiment
from effortgate.gates.arms import frontier
from effortgate.gates.saving import savings_in
from effortgate.gates.verdict.advice import advise, sections
from effortgate.gates.verdict.counting import lines_by_arm
from effortgate.gates.verdict.results import TOO_FEW_COSTS, CellResult, ComparedCell, Findings, Readout, ReplayReadout
from effortgate.gates.verdict.wording import (
    break_even_in_words,
    headline,
    loss_at_most,
    still_needed_in_words,
    times_run,
    verdict_in_words,
)
from effortgate.reports.blocks import (
    NOTHING,
    UNPRICED_MARK,
    UNPRICED_NOTE,
    Block,
    Bullets,
    Card,
    Caution,
    Code,
    Columns,
    CostChart,
    Facts,
    Finding,
    Headline,
    Interval,
    Look,
    LooksChart,
    Only,
    Page,
    Paragraph,
    Point,
    Progress,
    Section,
    Span,
    Table,
    Text,
    Tone,
    joined,
)
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import command_to_type, dollars, plural, times

_VERDICT_TONES: dict[str | None, Tone] = {"better": "good", "no_worse": "good", "worse": "bad", "inconclusive": "warn"}
_STATE_TONES: dict[str, Tone] = {
    "conclusive": "good",
    "inconclusive": "warn",
    "observing": "busy",
    "not_started": "",
    "stale": "warn",
}
_MOST_VERDICTS_ON_TOP = 8
"""A longer table of verdicts would push the next step out of sight, and so follows it."""
_MOST_LOOKS_IN_MARKDOWN = 6


class Comparison(Findings):
    """What one look at finished sessions lets you conclude. In a notebook it shows as its report."""

    notices: list[Notice] = []  # noqa: RUF012
    """Everything that was wrong with the files read. `warnings` has the first few."""

    @classmethod
    def of(cls, findings: Findings, first_warnings: Sequence[str], notices: Sequence[Notice] = ()) -> "Comparison":
        """The findings, with what there is to say about where their sessions came from."""
        added = {"warnings": [*first_warnings, *findings.warnings], "notices": notices}
        return cls.model_validate(dict(findings) | added)

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        from effortgate.reports.html import to_html  # a terminal needs no charts

        return to_html(result_page(self))

    def to_markdown(self) -> str:
        """The report, without its charts."""
        from effortgate.reports.markdown import to_markdown

        return to_markdown(result_page(self))

    def write(self, path: str | PathLike[str]) -> None:
        """Write the report: as Markdown if the name ends in `.md`, and otherwise as HTML."""
        path = Path(path)
        text = self.to_markdown() if path.suffix.lower() in (".md", ".markdown") else self.to_html()
        try:
            write_atomically(path, text.encode())
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", path) from None

    def _repr_html_(self) -> str:
        return to_notebook(self)


def to_notebook(result: Readout | Findings) -> str:
    from effortgate.reports.html import to_fragment

    return to_fragment(result_page(result))


def result_page(
    result: Readout | Findings,
    experiment: Experiment | None = None,
    savings: Sequence[str] | None = None,
    tasks: Sequence[Block] = (),
    home: str | None = None,
) -> Page:
    """The answer, the next step, and then the evidence.

    `savings` replace those that the result alone gives, which know no monthly rate. `tasks` are a replay's blocks.
    `home` goes into the command that applies the pick, if the user named it.
    """
    title = "Comparison of finished results"
    if isinstance(result, Readout):
        title = f"{'Replay' if isinstance(result, ReplayReadout) else 'Experiment'} {result.experiment}"
    cells = result.advising_cells
    groups = _groups(cells)
    verdicts = _verdicts([cell for group in groups for cell in group], result.margin)
    if savings is None:
        savings = [saving.in_words for saving in savings_in(cells)]
    next_step = _next_step(result, savings, home)
    stale = dict.fromkeys(f"Stale: {cell.stale.why}." for cell in result.cells if cell.stale and len(groups) > 1)
    cautions = Section("", [Caution(warning) for warning in (*stale, *result.warnings)])
    is_short = len(cells) <= _MOST_VERDICTS_ON_TOP
    blocks = [
        Headline(headline(result), _about(title, result)),
        *([*verdicts, next_step, cautions] if is_short else [next_step, cautions, *verdicts]),
        *_evidence(result, groups),
        *_by_model(result),
        *tasks,
        *_left_out(result),
        *_record(result, experiment),
    ]
    return Page(title, blocks)


def answer_blocks(readout: ReplayReadout, home: str | None) -> list[Block]:
    """The least that a search can end on, with the answer last, where a terminal leaves the eye."""
    report = command_to_type("report", readout.experiment, home=home)
    spent = f"It has spent {dollars(readout.spent_usd)}. `{report}` has the evidence."
    is_all_said = readout.state == "conclusive" and readout.pick and not readout.stale
    way_on = [] if is_all_said else [Paragraph(readout.next_step_now)]
    return [
        *_verdicts(readout.cells, readout.margin, fewest=1),
        Section("", [*map(Caution, readout.warnings), Paragraph(spent, "quiet")]),
        Section("", [Headline(headline(readout)), *way_on, *_applying(readout, home)]),
    ]


def finding(cell: CellResult, margin: float, reach: float, place: str = "", link: str | None = None) -> Finding:
    """One treatment against its control: its progress, or once it has one its interval. `link` leads to its runs."""
    subject: Text = [Span(cell.treatment, "strong"), f" against {cell.control}"]
    if cell.low is None and cell.target and not cell.verdict:
        done = min(cell.n_control, cell.target) + min(cell.n_treatment, cell.target)
        counts = f"{cell.treatment} {cell.n_treatment:,} of {cell.target:,}, {cell.control} {cell.n_control:,}"
        outcome = f"{done:,} of {plural(2 * cell.target, 'session')}"
        return Finding(subject, Progress(done, 2 * cell.target), outcome, place, f"{counts} of {cell.target:,}")

    size = plural(cell.n_tasks, "task") if cell.n_tasks else plural(cell.n_control + cell.n_treatment, "session")
    where = joined(place, Span(size, link=link))
    verdict = _verdict(cell, margin)
    if cell.low is None or cell.high is None:
        return Finding(subject, None, verdict, where, cell.reason or "")
    cost = f"at {times(cell.cost_ratio)} the cost" if cell.cost_ratio else ""
    difference = "unknown" if cell.difference is None else f"{cell.difference:+z.3f}"
    detail = joined(f"reward {difference} ({cell.low:+.3f} to {cell.high:+.3f})", cell.reason, by="; ")
    interval = Interval(cell.low, cell.difference, cell.high, margin, max(reach, 1.5 * margin), _tone(cell))
    return Finding(subject, interval, joined(verdict, cost, by=", "), where, detail)


def reach_of(cells: Iterable[CellResult]) -> float:
    """The largest difference on the axis that these cells' intervals share."""
    return max((abs(end or 0.0) for cell in cells for end in (cell.low, cell.high)), default=0.0)


def interval_legend(cells: Iterable[CellResult]) -> list[Block]:
    legend = (
        "Each bar is the likely range of the difference in reward. The solid line is no difference, and the dashed "
        "one the largest loss that still counts as no worse."
    )
    return [Only(["html"], [Paragraph(legend, "quiet")])] if any(cell.low is not None for cell in cells) else []


def state_badge(state: str) -> Span:
    return Span(state.replace("_", " "), "badge", _STATE_TONES[state])


def work_of(cell: CellResult) -> str:
    """What both arms have in common, such as `triage · gpt-5.5`."""
    parts = [None if cell.category in (POOLED, UNCATEGORIZED) else cell.category, cell.model]
    if isinstance(cell, ComparedCell):
        parts += [cell.effort and f"{cell.effort} effort", cell.harness]
    return " · ".join(filter(None, parts)) or "All work"


def mean_cost(cost: float | None, unpriced: int = 0, partial: int = 0) -> str:
    """Marked where it is too low, and where it leaves sessions out."""
    if cost is None:
        return "unknown"
    return f"{'≥ ' if partial else ''}{dollars(cost)}{UNPRICED_MARK if unpriced else ''}"


def _about(title: str, result: Readout | Findings) -> Text:
    if not isinstance(result, Readout):
        return joined(title, state_badge(result.state))
    design = result.design + (", retrospective" if result.retrospective else "")
    return joined(title, design, state_badge(result.state), state_badge("stale") if result.stale else None)


def _tone(cell: CellResult) -> Tone:
    return "warn" if cell.stale else _VERDICT_TONES.get(cell.verdict, "")


def _verdict(cell: CellResult, margin: float) -> list[str | Span]:
    words: list[str | Span] = [Span(verdict_in_words(cell, margin), "strong", _tone(cell))]
    if cell.first_verdict:
        words.append(f" (first given as {cell.first_verdict.replace('_', ' ')})")
    if cell.stale and cell.is_decided:
        words.append(" (stale)")
    return words


def _groups(cells: Iterable[CellResult]) -> list[list[CellResult]]:
    """Each control with its treatments. Those with a verdict come first, and those without even an interval last."""
    return sorted(
        sections(cells),
        key=lambda group: (all(c.verdict == "inconclusive" for c in group), all(c.low is None for c in group)),
    )


def _verdicts(cells: Sequence[CellResult], margin: float, fewest: int = 2) -> list[Block]:
    """Several verdicts at a glance. The work is named by only what differs."""
    if len(cells) < fewest or not any(cell.verdict for cell in cells):
        return []
    works = [work_of(cell).split(" · ") for cell in cells]
    shared = set(works[0]).intersection(*works)
    names = [" · ".join(part for part in work if part not in shared) for work in works]
    is_search = len({cell.control for cell in cells}) == 1 and all(cell.work.vary == ARM for cell in cells)
    rows: list[list[Text]] = [
        [
            name or "all work",
            cell.treatment if is_search else f"{cell.treatment} against {cell.control}",
            _verdict(cell, margin),
            times(cell.cost_ratio) if cell.cost_ratio else NOTHING,
        ]
        for name, cell in zip(names, cells, strict=True)
    ]
    first = 0 if any(names) else 1
    headers = ("For", f"Against {cells[0].control}" if is_search else "Arms", "Verdict", ">Cost")
    table = Table(headers[first:], [row[first:] for row in rows])
    return [Section("", [table], "verdicts")]


def _next_step(result: Readout | Findings, savings: Sequence[str], home: str | None) -> Section:
    blocks: list[Block] = [Paragraph(result.next_step_now), *map(Paragraph, savings)]
    if isinstance(result, Readout):
        blocks += _applying(result, home)
    for instruction, settings in groupby(result.client_settings, attrgetter("instruction")):
        blocks += [Paragraph(instruction), *(Code([setting.line]) for setting in settings)]
    return Section("What to do next", blocks, "next")


def _applying(readout: Readout, home: str | None) -> list[Block]:
    if not (readout.pick and readout.client_settings) or readout.stale:
        return []
    command = command_to_type("apply", readout.experiment, home=home)
    return [Paragraph("To set that for the project that you are in:"), Code([command])]


def _evidence(result: Readout | Findings, groups: Sequence[Sequence[CellResult]]) -> list[Block]:
    if not groups:
        return []
    every_cell = result.advising_cells
    reach = reach_of(every_cell)
    cards = []
    for cells in groups:
        blocks: list[Block] = []
        for cell in cells:
            blocks += [finding(cell, result.margin, reach), _figures(cell, result)]
        pictures = _arms(cells, isinstance(result, ReplayReadout))
        if cells[0].work.vary == ARM and pictures:  # the picture of all arms says more than any one's figures
            blocks.insert(0, Only(["html", "markdown"], [Columns(pictures, "pictures of-all")]))
            pictures = []
        if isinstance(result, ReplayReadout):
            pictures[:0] = [_narrowing(cell, result.margin) for cell in cells if cell.looks]
        if pictures:
            blocks.append(Only(["html", "markdown"], [Columns(pictures, "pictures")]))
        cards.append(Card(work_of(cells[0]), blocks))
    terms = (
        f"The verdicts hold together with {100 * result.confidence:.4g}% confidence. A loss of up to "
        f"{result.margin:g} counts as no worse, once there is enough data to rule out rare failures."
    )
    if isinstance(result, ReplayReadout):
        terms = terms.replace("The verdicts hold together", "Each end of an interval holds")
    if any(cell.unpriced_control or cell.unpriced_treatment for cell in every_cell):
        terms += f" {UNPRICED_NOTE}"
    return [Section("The evidence", [Paragraph(terms, "quiet"), *cards, *interval_legend(every_cell)])]


def _by_model(result: Readout | Findings) -> list[Block]:
    """Where whole arms gave the answer, the comparisons of each model's efforts follow."""
    if result.advising_cells is result.cells or not result.cells:
        return []
    note = "Each effort against its own model's highest. These verdicts hold together, apart from those above."
    verdicts = _verdicts([cell for group in _groups(result.cells) for cell in group], result.margin, fewest=1)
    return [Section("Each model by itself", [Paragraph(note, "quiet"), *verdicts])]


def _figures(cell: CellResult, result: Readout | Findings) -> Facts:
    """Before its release a live gate has none, and a replay's may be read at any time."""
    if cell.verdict is None and cell.low is None:
        return Facts([])
    is_replay = isinstance(result, ReplayReadout)
    sessions = _figure(f"{cell.n_treatment:,}", f"against {cell.n_control:,}")
    flagged = f"{cell.flagged_treatment or 0:.0%} against {cell.flagged_control or 0:.0%}"
    return Facts(
        [
            ("Reward", _reward(cell)),
            ("Cost", _cost(cell, "an attempt" if is_replay else "a session")),
            ("Break-even", _break_even(cell)),
            ("Worst case", _worst_case(cell.low) if is_replay and cell.low is not None else None),
            ("Tasks", _tasks(cell, result.total_tasks if isinstance(result, ReplayReadout) else None)),
            ("Other tasks", None if cell.low_like_these is None else _like_these(cell.low_like_these)),
            ("Sessions", None if cell.n_treatment == cell.n_control == cell.n_tasks else sessions),
            ("Flagged", flagged if cell.flagged_control or cell.flagged_treatment else None),
            ("Needed", still_needed_in_words(cell)),
        ]
    )


def _figure(value: str, detail: str) -> Text:
    return [Span(value, "strong"), f" {detail}"]


def _reward(cell: CellResult) -> Text | None:
    if cell.mean_treatment is not None and cell.mean_control is not None:
        return _figure(f"{cell.mean_treatment:.3f}", f"against {cell.mean_control:.3f}")
    return None if cell.low is None else _figure("unknown", "(every task lost an attempt)")


def _cost(cell: CellResult, each: str) -> Text | None:
    if cell.cost_treatment is None or cell.cost_control is None:
        return None if cell.low is None else _figure("unknown", "for at least one arm, and so is the break-even")
    detail = f"against {mean_cost(cell.cost_control, cell.unpriced_control)} {each}"
    if cell.cost_ratio:
        ends = f"from {' to '.join(map(times, cell.cost_range))}" if cell.cost_range else TOO_FEW_COSTS
        detail += f": {times(cell.cost_ratio)}, {ends}"
    return _figure(mean_cost(cell.cost_treatment, cell.unpriced_treatment), detail)


def _break_even(cell: CellResult) -> Text | None:
    words = break_even_in_words(cell)
    if words is None:
        return None
    value = "none" if cell.break_even_usd is None else dollars(cell.break_even_usd)
    if cell.work.vary == ARM:  # its name is long, and stands just above
        words = words.replace(cell.treatment, "it", 1)
    return _figure(value, f"({words.removeprefix('none, ')})")


def _worst_case(low: float) -> Text:
    if low >= 0:
        return _figure("no loss", "(the interval lies above zero)")
    most_lost = math.ceil(-1000 * low) / 1000  # rounded down, it could seem to be within the margin
    if most_lost >= 1:
        return _figure("all lost", "(these tasks do not limit the loss yet)")
    return _figure(f"{most_lost:.3f}", "of reward lost a task, at the interval's low end")


def _like_these(low: float) -> Text:
    return f"The interval is about these tasks. On others like them {loss_at_most(low)}."


def _tasks(cell: CellResult, total: int | None) -> Text | None:
    if not cell.n_tasks:
        return None
    won, lost, tied = cell.tasks_won or 0, cell.tasks_lost or 0, cell.tasks_tied or 0
    detail = f"{f'of {total:,}' if total else 'that both ran'}: {won:,} won, {lost:,} lost, {tied:,} tied"
    if cell.put_off:
        detail += f"; the control was left out {plural(cell.put_off, 'time')}, as the treatment had passed"
    elif unfinished := cell.n_tasks - won - lost - tied:
        detail += f"; {unfinished:,} had an attempt that is lost for good"
    if cell.low_like_these is not None:
        detail += f"; {times_run(cell)}"
    return _figure(f"{cell.n_tasks:,}", detail)


def _arms(cells: Sequence[CellResult], is_replay: bool) -> list[Block]:
    """Reward against cost. Treatments may stand at different looks, so the control is shown at the latest."""
    last = max(cells, key=lambda cell: (not cell.put_off, cell.n_control))
    is_scaled = is_replay and len({cell.n_treatment for cell in cells}) > 1
    if is_scaled:
        cells = [_on_the_tasks_of(last, cell) for cell in cells]
    arms = [
        (last.control, last.n_control, last.mean_control, last.cost_control, last.unpriced_control),
        *((c.treatment, c.n_treatment, c.mean_treatment, c.cost_treatment, c.unpriced_treatment) for c in cells),
    ]
    rewarded = [(name, n, reward, cost, unpriced) for name, n, reward, cost, unpriced in arms if reward is not None]
    if not rewarded:
        return []
    priced = [(cost, reward, name) for name, _, reward, cost, _ in rewarded if cost is not None]
    barely_run = [cell.treatment for cell in cells if cell.state in ("not_tested", "no_saving")]
    unbeaten = frontier((cost, reward) for cost, reward, name in priced if name not in barely_run)
    rows = [
        (f"{name} ★" if (cost, reward) in unbeaten else name, f"{n:,}", f"{reward:.3f}", mean_cost(cost, unpriced))
        for name, n, reward, cost, unpriced in rewarded
    ]
    table: list[Block] = [Table(("Arm", ">Sessions", ">Reward", ">Cost"), rows)]
    picks = [advice.arm for advice in advise(cells)]
    note = "These are plain means, and no verdict."
    if is_scaled:
        note = "The arms ran different numbers of tasks, so each is placed by how it differed from the control."
    table.append(Paragraph(f"No other arm beats a ★ on both. {note}" if unbeaten else note, "quiet"))
    if set(picks) & {name for *_, name in priced}:
        hollow = " A hollow point has too few tasks to judge by." if barely_run else ""
        table.append(Only(["html"], [Paragraph(f"The chart rings the arm to use.{hollow}", "quiet")]))
    shared = "claude-" if all(name.startswith("claude-") for *_, name in priced) else ""
    points = [
        Point(name.removeprefix(shared), reward, cost, style=_point_style(name, picks, barely_run))
        for cost, reward, name in sorted(priced)
    ]
    return [Section("", [CostChart(points)]), Section("", table)] if len(priced) > 1 else [Section("", table)]


def _point_style(arm: str, picks: Sequence[str | None], barely_run: Sequence[str]) -> Literal["", "pick", "hollow"]:
    return "pick" if arm in picks else "hollow" if arm in barely_run else ""


def _on_the_tasks_of(longest: CellResult, cell: CellResult) -> CellResult:
    """A treatment that stopped early may have met only easy or small tasks, as the control's means on those show."""
    reward, cost = cell.mean_treatment, cell.cost_treatment
    if not cell.put_off and reward is not None and cell.mean_control is not None and longest.mean_control is not None:
        reward = min(1.0, max(0.0, reward + longest.mean_control - cell.mean_control))
    if cost is not None and cell.cost_control and longest.cost_control:
        cost *= longest.cost_control / cell.cost_control
    return cell.model_copy(update={"mean_treatment": reward, "cost_treatment": cost})


def _narrowing(cell: CellResult, margin: float) -> Block:
    looks = [
        Look(look.n, look.low, None if cell.difference is None else look.difference, look.high) for look in cell.looks
    ]
    caption = (
        f"The band is the interval of {cell.treatment} after each task. All of it above the solid line is better, all "
        "below it worse, and all above the dashed margin no worse."
    )
    some = looks[:: -math.ceil(len(looks) / _MOST_LOOKS_IN_MARKDOWN)][::-1]
    table = Table(
        (">After tasks", ">Low", ">High"), [(f"{n:,}", f"{low:+.3f}", f"{high:+.3f}") for n, low, _, high in some]
    )
    return Section(
        "",
        [
            Only(["html"], [LooksChart(looks, margin, _tone(cell)), Paragraph(caption, "quiet")]),
            Only(["markdown"], [Paragraph(f"The interval of {cell.treatment} as it narrowed:"), table]),
        ],
    )


def _left_out(result: Readout | Findings) -> list[Block]:
    lines = lines_by_arm(result.excluded_by_arm)
    if isinstance(result, ReplayReadout) and result.dropped_tasks:
        lines.append(f"No agent could be started on: {', '.join(result.dropped_tasks)}")
    return [Section("Left out", [Bullets(lines)])] if lines else []


def _how_the_tasks_went(readout: ReplayReadout) -> str | None:
    apart, all_passed, none_passed = readout.tasks_told_apart, readout.tasks_all_passed, readout.tasks_none_passed
    if not (apart or all_passed or none_passed):
        return None
    return f"{apart:,} told the arms apart; every attempt passed on {all_passed:,}, and none on {none_passed:,}"


def _record(result: Readout | Findings, experiment: Experiment | None) -> list[Block]:
    """When and how an experiment ran."""
    if not isinstance(result, Readout):
        return []
    rows: list[tuple[str, Text | None]] = []
    if experiment:
        fixed = " · ".join(filter(None, (experiment.harness, *experiment.models, experiment.effort)))
        rows += [("Runs on", fixed), ("Defined", minute(experiment.started_at))]
        rows += [("From each ref", ", ".join(experiment.overlay))]
        rows += [("Extended", ", ".join(map(minute, experiment.extensions)))]
        rows += [("Stopped", minute(experiment.stopped_at) if experiment.stopped_at else None)]
    if result.opened_at:
        end = f"to {minute(result.released_at)}" if result.released_at else "and still open"
        latest = f", until {minute(result.releases_by)} at the latest" if result.releases_by else ""
        rows.append(("Window", f"from {minute(result.opened_at)} {end}{latest}"))
    if result.released_at and result.sessions_since_release:
        rows.append(("Since", f"{plural(result.sessions_since_release, 'session')} ended after the release"))
    rows.append(("Client", "; ".join(dict.fromkeys(filter(None, (cell.client_change for cell in result.cells))))))
    if isinstance(result, ReplayReadout):
        rows.append(("Tasks", _how_the_tasks_went(result)))
        rows.append(("Spent", f"{dollars(result.spent_usd)}, with any retries and attempts that were cut short"))
        rows.append(("Seed", str(experiment.seed) if experiment else None))
    rows.append(("Digest", result.digest if experiment else None))
    return [Section("The record", [Facts(rows)])] if any(value for _, value in rows) else []
