"""The root command: it finds the others when they are asked for, and turns errors into messages."""

import atexit
import gc
import logging
import sys
from importlib import import_module

import click

from effortgate.cli.output import warn
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.errors import EffortgateError

COMMANDS = {
    "Start here": {"tune": "replay", "apply": "apply"},
    "Record sessions": {
        "log": "log",
        "import": "importing",
        "run": "routing",
        "rate": "log",
        "hook": "setup",
        "sessions": "sessions",
        "export": "sessions",
        "forget": "importing",
    },
    "Compare arms": {
        "spend": "spend",
        "compare": "compare",
        "ui": "viewing",
        "replay": "replay",
        "experiment": "experiments",
        "gate": "experiments",
        "report": "viewing",
        "arms": "spend",
        "select": "routing",
    },
    "Check the measurement": {
        "doctor": "diagnosis",
        "trace": "diagnosis",
        "grade": "grading",
        "regrade": "grading",
        "audit": "grading",
    },
    "Lessons and long tasks": {"lessons": "lessons", "guard": "guard"},
    "Set up": {"demo": "setup", "init": "setup", "sync": "setup", "completion": "setup"},
}
_MODULES = {name: module for section in COMMANDS.values() for name, module in section.items()}


class Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        found = vars(import_module(f"effortgate.cli.{_MODULES[cmd_name]}")).values()
        return next(item for item in found if isinstance(item, click.Command) and item.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in COMMANDS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:<10}", command.get_short_help_str(64)) for command in commands])


@click.group(
    cls=Root,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  effortgate tune --budget 100",
)
@click.option("--home", metavar="DIR", help="The home to use. Every command takes this too.")
@click.option("--no-sync", is_flag=True, help="Leave MLflow to a later `effortgate sync`.")
@click.version_option(package_name="effortgate")
def root(home: str | None, no_sync: bool) -> None:
    """Which model and reasoning effort is worth its cost, and do we know yet?"""


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def run() -> None:
    gc.set_threshold(500_000, 20, 100)  # commands build many objects and few cycles
    atexit.register(gc.freeze)  # looking for cycles while the interpreter shuts down costs a tenth of a second
    logger = logging.getLogger("effortgate")
    logger.addHandler(_Warnings())
    logger.propagate = False
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        root(prog_name="effortgate")
    except EffortgateError as error:
        warn(error, "error")
        for line in getattr(error, "__notes__", ()):
            click.echo(f"  | {visible(line)}", err=True)
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}" if error.filename else error, "error")
    sys.exit(1)
