"""What every command shares: `--home`, `--json`, `--no-sync` and an example in its help."""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import click

from effortgate.tracking.basics.errors import EffortgateError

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
    from effortgate.api.experiment import experiment_list
    from effortgate.tracking.basics.home import Home

    home = Home.find(context.params.get("home") or context.find_root().params.get("home"))
    with suppress(EffortgateError):
        if home.ledger.exists():
            return [found.name for found in experiment_list(home=home.folder) if found.name.startswith(typed)]
    return []


FILE = click.Path(readable=False)
"""A path that completes in the shell. Whether it can be read is for the operation to say, in its own words."""

tag_option = click.option(
    "--tag", "tags", multiple=True, metavar="K=V", callback=pairs, help="A label of your own, such as prompt=v2."
)


def filter_options(function: Callback) -> Callback:
    """Add the options that narrow a list of sessions."""
    options = [
        *(click.option(f"--{name}", help=f"Only this {name}.") for name in ("harness", "model", "effort", "category")),
        click.option("--since", metavar="TIME", help="Only sessions that ended at or after this time."),
        click.option("--until", metavar="TIME", help="Only those that ended by this time."),
    ]
    for option in reversed(options):  # the help lists the last decorator first
        function = option(function)
    return function
