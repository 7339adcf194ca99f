"""`arms`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import command
from effortgate.cli.output import cost, number, say, show_json, span, table
from effortgate.tracking.basics.names import effort_order

if TYPE_CHECKING:
    from effortgate.gates.arms import ArmSummary, DefaultEffort

HEADERS = ["Arm", ">n", ">Reward", ">95% interval", ">USD", ">alpha", ">beta"]
LONG_NAME = 30


@command("arms", "effortgate arms --category triage")
@click.option("--category", help="Only this category's sessions.")
@click.option("--by-category", is_flag=True, help="Each category in turn.")
def arms(home: str | None, as_json: bool, category: str | None, by_category: bool) -> None:
    """Show each arm's reward, cost and Beta counters."""
    found = effortgate.arms(category=category, by_category=by_category, home=home)
    if as_json:
        show_json(found)
    elif found:
        _show_arms(found)
    elif category:
        say(f"No arm has a reward in {category}.")
    else:
        say("No arm has a reward yet. `effortgate doctor` says why.")


def _show_arms(found: "list[ArmSummary]") -> None:
    any_flagged = any(arm.flagged_share for arm in found)
    headers = [*HEADERS, ">Flag"] if any_flagged else HEADERS
    for category, in_category in groupby(found, key=lambda arm: arm.category):
        say(f"Arms in {category or 'all categories'}", lead=True)
        table(headers, [row[: len(headers)] for row in _rows(in_category)])
        say()
    say("A model's own row pools all its efforts, known or not. These are plain means; a gate gives a verdict.")
    if any(arm.partial_costs for arm in found):
        say("A cost marked + is partial, so too low: it lacks calls that have no price, or a run's other sessions.")
    for name in dict.fromkeys(arm.arm for arm in found if arm.never_updated and arm.effort):
        say(f"{name} has been selected but never updated. `effortgate doctor` finds the broken link.", "Warning: ")


def _rows(arms: "Iterable[ArmSummary]") -> Iterator[list[object]]:
    """Each model's own row, and under it its efforts from low to high, with the default one among them."""
    for _, of_model in groupby(arms, key=lambda arm: (arm.harness, arm.model)):
        parent, *qualified = of_model
        by_effort = {arm.effort: [f"  @{arm.effort}", *_means(arm), *_counters(arm)] for arm in qualified}
        if default := parent.default_effort:
            by_effort[default.effort] = [f"  @{default.effort} (default)", *_means(default), None, None, None]
        yield [_wrappable(parent.arm), *_means(parent), *_counters(parent)]
        for effort in sorted(by_effort, key=effort_order):
            yield by_effort[effort]


def _means(arm: "ArmSummary | DefaultEffort") -> list[object]:
    mean_cost = cost(arm.mean_cost_usd) + ("+" if arm.partial_costs else "")
    return [arm.n, number(arm.mean_reward), span(arm.reward_low, arm.reward_high), mean_cost]


def _counters(arm: "ArmSummary") -> list[object]:
    return [number(arm.alpha, ".1f"), number(arm.beta, ".1f"), number(arm.flagged_share, ".0%")]


def _wrappable(name: str) -> str:
    """A long name gets a space after its harness, so that it wraps there and not in mid-word."""
    return name.replace(":", ": ", 1) if len(name) > LONG_NAME else name
