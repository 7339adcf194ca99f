"""What commands share: `--home`, `--json`, `--no-sync`, an example in the help, and the options that several take."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from effortgate.tracking.basics.errors import EffortgateError

if TYPE_CHECKING:
    from effortgate.gates.verdict.results import Findings, Readout

Callback = Callable[..., None]


def example(*lines: str) -> str:
    """The end of a command's help. Click does not rewrap a paragraph that starts with a backspace."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def command(
    name: str, *examples: str, group: click.Group | None = None, **settings: Any
) -> Callable[[Callback], click.Command]:
    """A command. Its function gets `home`, `sync` and `as_json` if it takes them."""

    def decorate(function: Callback) -> click.Command:
        takes = inspect.signature(function).parameters

        @functools.wraps(function)
        def callback(home: str | None, no_sync: bool, **arguments: Any) -> None:
            before_command = click.get_current_context().find_root().params
            if "home" in takes:
                arguments["home"] = home or before_command.get("home")
            if "sync" in takes:
                arguments["sync"] = not (no_sync or before_command.get("no_sync"))
            function(**arguments)

        made = click.command(name, epilog=example(*examples), **settings)(callback)
        assert isinstance(made, click.Command)
        if "as_json" in takes:
            made.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document."))
        help_sync = "Leave MLflow to a later `effortgate sync`."
        made.params.append(click.Option(["--no-sync"], is_flag=True, hidden="sync" not in takes, help=help_sync))
        folder = click.Path(file_okay=False, readable=False)
        made.params.append(click.Option(["--home"], type=folder, metavar="DIR", help="The home to use."))
        if group:
            group.add_command(made)
        return made

    return decorate


def pairs(context: click.Context, parameter: click.Parameter, given: Iterable[str]) -> dict[str, str]:
    """Read a repeated `K=V` option."""
    result = {}
    for item in given:
        key, equals, value = item.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{item!r} is not of the form {parameter.metavar}")
        result[key] = value
    return result


def experiment_names(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Shell completion."""
    from effortgate.api.experiments import experiment_list
    from effortgate.tracking.basics.home import Home

    home = Home.find(context.params.get("home") or context.find_root().params.get("home"))
    with suppress(EffortgateError):
        if home.ledger.exists():
            return [found.name for found in experiment_list(home=home.folder) if found.name.startswith(typed)]
    return []


def vary_option(help: str) -> Callable[[Callback], Callback]:
    """Given twice, an ordinary option would silently keep the last."""

    def only_one(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> str:
        if len(set(given)) > 1:
            raise click.BadParameter(
                "give it once. To vary model and effort together, `compare` and `replay run` take --vary arm, with "
                "--control and each --treatment written like claude-sonnet-5-6@medium"
            )
        return given[0]

    return click.option("--vary", multiple=True, default=["effort"], show_default=True, callback=only_one, help=help)


def options(*each: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    """Several options as one decorator. The help lists them in this order."""

    def decorate(function: Callback) -> Callback:
        for option in reversed(each):
            function = option(function)
        return function

    return decorate


def exit_status(results: "Sequence[Readout | Findings]", require: str | None, usual: int) -> int:
    """Under --require, a stale verdict is none, and so is the lack of any comparison."""
    if require is None:
        return usual
    cells = [cell for result in results for cell in result.cells]
    if any(cell.verdict == "worse" for cell in cells):
        return 4
    return 0 if cells and all(cell.is_decided and not cell.stale for cell in cells) else 3


require_option = click.option(
    "--require",
    type=click.Choice(["no-worse"]),
    help="Exit with 0 only if every comparison is no worse or better, with 4 if any is worse, and else with 3.",
)
FILE = click.Path(readable=False)
"""A path that completes in the shell. Whether it can be read is for the operation to say, in its own words."""
tag_option = click.option(
    "--tag", "tags", multiple=True, metavar="K=V", callback=pairs, help="A label of your own, such as prompt=v2."
)
sandbox_options = options(
    click.option(
        "--no-sandbox",
        "sandbox",
        is_flag=True,
        callback=lambda context, parameter, given: not given,
        help="Run agents and tests unconfined, as you.",
    ),
    click.option(
        "--allow", multiple=True, type=FILE, metavar="PATH", help="Let them read and write this file or folder too."
    ),
)
jobs_options = options(
    click.option(
        "--jobs", type=int, metavar="N", help="How many attempts run at once. By default 1, or a cluster's threads."
    ),
    click.option("--cluster", metavar="ADDRESS", help="Run the attempts on the workers of this Dask scheduler."),
)
filter_options = options(
    *(click.option(f"--{name}", help=f"Only this {name}.") for name in ("harness", "model", "effort", "category")),
    click.option("--since", metavar="TIME", help="Only sessions that ended at or after this time."),
    click.option("--until", metavar="TIME", help="Only those that ended by this time."),
)
mlflow_experiment_option = click.option(
    "--mlflow-experiment",
    "mlflow_experiments",
    multiple=True,
    metavar="NAME",
    help="An MLflow experiment, in the PATH that is a URI or an mlflow.db, or else on the tracking server.",
)
table_options = options(
    mlflow_experiment_option,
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
