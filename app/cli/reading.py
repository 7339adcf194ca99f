"""What `import` and `compare` share: the options that say how to read a table, and showing what was wrong."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from effortgate.cli.options import Callback, pairs
from effortgate.cli.output import warn

if TYPE_CHECKING:
    from effortgate.tracking.basics.notices import Notice

SHOWN = 20

_OPTIONS = (
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="FIELD=NAME",
        callback=pairs,
        help="Read a field from this column. NAME=tag and NAME=ignore work too.",
    ),
    click.option(
        "--set",
        "set_fields",
        multiple=True,
        metavar="FIELD=VALUE",
        callback=pairs,
        help="Supply a field that a table lacks, such as effort=high or tag:prompt=v2.",
    ),
    click.option("--reward-scale", metavar="LOW:HIGH", help="The lowest and highest score possible, such as 1:5."),
    click.option("--split-effort", is_flag=True, help="Read a model such as gpt-5.5-high as a model and an effort."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates such as 01/02/2026."),
    click.option("--join", is_flag=True, help="Rows without ids that equal another table's are the same runs."),
)


def table_options(function: Callback) -> Callback:
    """Adds `columns`, `set_fields`, `reward_scale`, `split_effort`, `date_order` and `join`, for `reading_options`."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def show_notices(notices: Sequence["Notice"], kind: str) -> None:
    """Print the first few on standard error, each under a word such as `warning`."""
    for notice in notices[:SHOWN]:
        warn(str(notice), kind)
    if len(notices) > SHOWN:
        warn(f"and {len(notices) - SHOWN:,} more; --json lists them all", kind)
