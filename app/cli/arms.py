"""`arms`."""

from itertools import groupby
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import command
from effortgate.cli.output import cost, number, say, show_json, span, table

if TYPE_CHECKING:
    from effortgate.gates.readout.arm_table import ArmSummary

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
        table(headers, [_row(arm, any_flagged) for arm in in_category])
        say()
    say("A model's own row pools all its efforts, the default one too. These are plain means; a gate gives a verdict.")
    for name in dict.fromkeys(arm.arm for arm in found if arm.never_updated and arm.effort):
        say(f"{name} has been selected but never updated. `effortgate doctor` finds the broken link.", "Warning: ")


def _row(arm: "ArmSummary", with_flag: bool) -> list[object]:
    row: list[object] = [
        _label(arm),
        arm.n,
        number(arm.mean_reward),
        span(arm.reward_low, arm.reward_high),
        cost(arm.mean_cost_usd),
        number(arm.alpha, ".1f"),
        number(arm.beta, ".1f"),
    ]
    if with_flag:
        row.append(number(arm.flagged_share, ".0%"))
    return row


def _label(arm: "ArmSummary") -> str:
    if arm.effort:
        return f"  @{arm.effort}"
    if len(arm.arm) > LONG_NAME:  # with a space after its harness it wraps there, and not in mid-word
        return arm.arm.replace(":", ": ", 1)
    return arm.arm
