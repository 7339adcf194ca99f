"""`spend` and `arms`: where the money goes, and what each arm earns for it."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import command
from effortgate.cli.output import cost, number, show, show_json, span, to_type
from effortgate.reports.blocks import (
    NOTHING,
    UNPRICED_MARK,
    UNPRICED_NOTE,
    Block,
    Caution,
    Code,
    Headline,
    Paragraph,
    Section,
    Table,
)
from effortgate.tracking.basics.names import UNKNOWN, effort_order
from effortgate.tracking.basics.wording import plural

if TYPE_CHECKING:
    from effortgate.gates.arms import ArmSummary, DefaultEffort
    from effortgate.gates.spend import Spend, SpendGroup

SHORT_FORM_GROUPS = 5
_MODELS_NAMED = 3
_ARM_HEADERS = ["Arm", ">n", ">Reward", ">95% interval", ">USD", ">alpha", ">beta"]
_LONG_NAME = 30


@command("spend", "effortgate spend", "effortgate spend --by project --by month --since 2026-10-01")
@click.option(
    "--by",
    multiple=True,
    metavar="KEY",
    help="model, effort, project, branch, category, harness, day, week, month or tag:NAME. By default model, effort.",
)
@click.option("--since", metavar="TIME", help="Only what was spent at or after this local time.")
@click.option("--until", metavar="TIME", help="Only what was spent before this local time. A date is its start.")
def spend(home: str | None, as_json: bool, by: tuple[str, ...], since: str | None, until: str | None) -> None:
    """Show where the money goes, and what is worth testing."""
    spent = effortgate.spend(by=by, since=since, until=until, home=home)
    if as_json:
        show_json(spent)
    elif spent.sessions:
        show_spend(spent)
    elif since or until:
        show(Headline("Nothing was spent in that time."))
    else:
        show(
            Headline("There are no sessions yet. To read those that your agents have logged:"),
            to_type("import", home=home),
        )


def show_spend(spent: "Spend", most_groups: int | None = None) -> None:
    """The total, what to test, the groups, and what could not be priced."""
    worth_trying: list[Block] = []
    for words, to_paste in spent.worth_trying.steps if spent.worth_trying else ():
        worth_trying += [Paragraph(words), Code([to_paste])]
    groups = spent.groups[:most_groups]
    headers = [*map(str.capitalize, spent.by), ">Sessions", ">USD", ">Share", ">Median", ">In", ">Out"]
    evidence: list[Block] = [Table(headers, [_spend_row(group, spent.by) for group in groups])]
    if rest := len(spent.groups) - len(groups):
        evidence.append(Paragraph(f"`effortgate spend` shows {rest:,} more."))
    if most_groups is None:
        note = "Tokens are in and out; those in include the cache. Costs are at API prices, whatever your plan charges."
        evidence.append(Paragraph(note))
    evidence += map(Paragraph, spent.cost_notes)
    if spent.uncertain:
        doubt = f"The cost of {plural(spent.uncertain, 'session')} may be too low, as the log cannot settle it."
        evidence.append(Paragraph(f"{doubt} `effortgate sessions --json` gives the reason in `notes`."))
    show(Headline(spent.summary), *(Section("", part) for part in (worth_trying, evidence, _unpriced(spent))))


def _spend_row(group: "SpendGroup", keys: list[str]) -> list[str]:
    lacks_some = group.cost_usd is not None and (group.unpriced or group.partial or group.uncertain)
    return [
        *(getattr(group, key) or UNKNOWN for key in keys),
        f"{group.sessions:,}",
        cost(group.cost_usd) + ("+" if lacks_some else ""),
        number(group.share, ".0%"),
        cost(group.median_cost_usd),
        _tokens(group.input_tokens + group.cache_read_tokens + group.cache_write_tokens),
        _tokens(group.output_tokens),
    ]


def _tokens(count: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return str(count) if count else NOTHING


def _unpriced(spent: "Spend") -> list[Block]:
    gaps = []
    if spent.unpriced:
        gaps.append(f"{plural(spent.unpriced, 'session')} could not be priced")
    if spent.partial:
        gaps.append(f"{plural(spent.partial, 'session')} could be priced only in part")
    if not gaps:
        return []
    lack = " and ".join(gaps)
    if not spent.unpriced_models:
        return [Paragraph(f"{lack}, for lack of tokens, a model or a tier's price. `log --cost` gives a cost.")]
    models = list(spent.unpriced_models)
    others = f" and {len(models) - _MODELS_NAMED:,} more" if len(models) > _MODELS_NAMED else ""
    prices = [f"{kind} = ..." for kind in ("input", "output", "cache_read", "cache_write")]
    return [
        Paragraph(f"{lack}. There is no price for {', '.join(models[:_MODELS_NAMED])}{others}."),
        Paragraph("Give each in effortgate.toml (`effortgate init` makes it), in dollars for a million tokens:"),
        Code([f"[prices.{json.dumps(models[0])}]", *prices]),
    ]


@command("arms", "effortgate arms --category triage")
@click.option("--category", help="Only this category's sessions.")
@click.option("--by-category", is_flag=True, help="Each category in turn.")
def arms(home: str | None, as_json: bool, category: str | None, by_category: bool) -> None:
    """Show each arm's reward, cost and Beta counters."""
    found = effortgate.arms(category=category, by_category=by_category, home=home)
    if as_json:
        show_json(found)
    elif found:
        show(*_arm_tables(found), Section("", _arm_notes(found)))
    elif category:
        show(Headline(f"No arm has a reward in {category}."))
    else:
        show(Headline("No arm has a reward yet. `effortgate doctor` says why."))


def _arm_tables(found: "list[ArmSummary]") -> Iterator[Block]:
    headers = [*_ARM_HEADERS, ">Flag"] if any(arm.flagged_share for arm in found) else _ARM_HEADERS
    for category, in_category in groupby(found, key=lambda arm: arm.category):
        rows = [row[: len(headers)] for row in _arm_rows(in_category)]
        yield Section(f"Arms in {category or 'all categories'}", [Table(headers, rows)])


def _arm_notes(found: "list[ArmSummary]") -> list[Block]:
    notes = ["A model's own row pools all its efforts, known or not. These are plain means; a gate gives a verdict."]
    if any(arm.partial_costs for arm in found):
        notes.append(
            "A cost marked + is partial, so too low: it lacks unpriced or unlogged calls, or a run's other sessions."
        )
    if any(map(_leaves_out_costs, found)):
        notes.append(UNPRICED_NOTE)
    stuck = dict.fromkeys(arm.arm for arm in found if arm.never_updated and arm.effort)
    advice = "has been selected but never updated. `effortgate doctor` finds the broken link."
    return [*map(Paragraph, notes), *(Caution(f"{name} {advice}") for name in stuck)]


def _arm_rows(arms: "Iterable[ArmSummary]") -> Iterator[list[str | None]]:
    """Each model's own row, and under it its efforts from low to high, with the default one among them."""
    for _, of_model in groupby(arms, key=lambda arm: (arm.harness, arm.model)):
        parent, *qualified = of_model
        by_effort = {arm.effort: [f"  @{arm.effort}", *_means(arm), *_counters(arm)] for arm in qualified}
        if default := parent.default_effort:
            by_effort[default.effort] = [f"  @{default.effort} (default)", *_means(default), None, None, None]
        yield [_wrappable(parent.arm), *_means(parent), *_counters(parent)]
        for effort in sorted(by_effort, key=effort_order):
            yield by_effort[effort]


def _means(arm: "ArmSummary | DefaultEffort") -> list[str | None]:
    marks = ("+" if arm.partial_costs else "") + (UNPRICED_MARK if _leaves_out_costs(arm) else "")
    return [str(arm.n), number(arm.mean_reward), span(arm.reward_low, arm.reward_high), cost(arm.mean_cost_usd) + marks]


def _leaves_out_costs(arm: "ArmSummary | DefaultEffort") -> bool:
    return arm.mean_cost_usd is not None and arm.unpriced > 0


def _counters(arm: "ArmSummary") -> list[str | None]:
    return [number(arm.alpha, ".1f"), number(arm.beta, ".1f"), number(arm.flagged_share, ".0%")]


def _wrappable(name: str) -> str:
    """A long name gets a space after its harness, so that it wraps there and not in mid-word."""
    return name.replace(":", ": ", 1) if len(name) > _LONG_NAME else name
