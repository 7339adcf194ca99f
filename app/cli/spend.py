"""`spend`."""

import json
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import command
from effortgate.cli.output import NOTHING, cost, number, say, show_json, suggest, table
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.wording import plural

if TYPE_CHECKING:
    from effortgate.gates.spend.results import Spend, SpendGroup

SHORT_FORM_GROUPS = 5
_MODELS_NAMED = 3


@command("spend", "effortgate spend", "effortgate spend --by project --by month --since 2026-10-01")
@click.option(
    "--by",
    multiple=True,
    metavar="KEY",
    help="model, effort, project, category, harness, day, week or month. By default, model and effort.",
)
@click.option("--since", metavar="TIME", help="Only sessions that ended at or after this time.")
@click.option("--until", metavar="TIME", help="Only those that ended by this time.")
def spend(home: str | None, as_json: bool, by: tuple[str, ...], since: str | None, until: str | None) -> None:
    """Show where the money goes, and what is worth testing."""
    spent = effortgate.spend(by=by, since=since, until=until, home=home)
    if as_json:
        show_json(spent)
    elif spent.sessions:
        show_spend(spent)
    elif since or until:
        say("No session ended in that time.", lead=True)
    else:
        say("There are no sessions yet. To read those that your agents have logged:", lead=True)
        suggest("import", home=home)


def show_spend(spent: "Spend", most_groups: int | None = None) -> None:
    """The total, the groups, what could not be priced, and the experiment to run."""
    say(spent.summary, lead=True)
    groups = spent.groups[:most_groups]
    headers = [*map(str.capitalize, spent.by), ">Sessions", ">USD", ">Share", ">Median", ">In", ">Out"]
    table(headers, [_row(group, spent.by) for group in groups])
    if rest := len(spent.groups) - len(groups):
        say(f"`effortgate spend` shows {rest:,} more.")
    if most_groups is None:
        say("Tokens are in and out; those in include the cache. Costs are at API prices, whatever your plan charges.")
    _say_what_is_unpriced(spent)
    if spent.worth_trying:
        say()
        say(spent.worth_trying.reason)
        click.echo(f"  {visible(spent.worth_trying.command)}")


def _row(group: "SpendGroup", keys: list[str]) -> list[object]:
    lacks_some = group.cost_usd is not None and (group.unpriced or group.partial)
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


def _say_what_is_unpriced(spent: "Spend") -> None:
    gaps = []
    if spent.unpriced:
        gaps.append(f"{plural(spent.unpriced, 'session')} could not be priced")
    if spent.partial:
        gaps.append(f"{plural(spent.partial, 'session')} could be priced only in part")
    if not gaps:
        return
    say()
    if not spent.unpriced_models:
        say(f"{' and '.join(gaps)}, for lack of tokens, a model or a tier's price. `log --cost` gives a cost.")
        return
    models = list(spent.unpriced_models)
    others = f" and {len(models) - _MODELS_NAMED:,} more" if len(models) > _MODELS_NAMED else ""
    say(f"{' and '.join(gaps)}. There is no price for {', '.join(models[:_MODELS_NAMED])}{others}.")
    say("Give each in effortgate.toml (`effortgate init` makes it), in dollars for a million tokens:")
    click.echo(f"  [prices.{json.dumps(models[0])}]")
    for kind in ("input", "output", "cache_read", "cache_write"):
        click.echo(f"  {kind} = ...")
