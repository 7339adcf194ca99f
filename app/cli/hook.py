"""`hook install`, `hook uninstall`, and the command that each harness's hook runs."""

import click

import effortgate
from effortgate.cli.options import FILE, command, example
from effortgate.cli.output import say, show_json
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import hooked_harnesses

_NAMES = [harness.name for harness in hooked_harnesses()]

harness_option = click.option("--harness", help=f"One of {', '.join(_NAMES)}. By default {_NAMES[0]}.")
settings_option = click.option("--settings", type=FILE, help="By default the user's own file for that harness.")


@click.group(epilog=example("effortgate hook install"))
def hook() -> None:
    """Log an agent's sessions as they end."""


def _add_receiver(harness: Harness) -> None:
    def receive(home: str | None, sync: bool) -> None:
        from effortgate.hooks.inbox import accept

        accept(harness, home, sync)

    receive.__doc__ = (
        f"Accept the end of a {harness.title} session on standard input.\n\n"
        "It returns at once and always succeeds. Its failures show in `effortgate doctor`."
    )
    usage = f"""echo '{{"transcript_path": "session.jsonl"}}' | effortgate hook {harness.name}"""
    command(harness.name, usage, group=hook)(receive)


for _harness in hooked_harnesses():
    _add_receiver(_harness)


@command("install", "effortgate hook install", "effortgate hook install --harness codex", group=hook)
@harness_option
@settings_option
def install(home: str | None, as_json: bool, harness: str | None, settings: str | None) -> None:
    """Add the hook to a harness's settings."""
    change = effortgate.hook_install(harness=harness, settings=settings, home=home)
    if as_json:
        show_json(change)
        return
    say(f"The hook is {'now' if change.changed else 'already'} installed in {change.settings}.", lead=True)
    if change.next_step:
        say(change.next_step)
    say("It logs what ran. Add each reward with `effortgate log --session-id ID --reward R`.")


@command("uninstall", "effortgate hook uninstall", group=hook)
@harness_option
@settings_option
def uninstall(as_json: bool, harness: str | None, settings: str | None) -> None:
    """Remove the hook from a harness's settings."""
    change = effortgate.hook_uninstall(harness=harness, settings=settings)
    if as_json:
        show_json(change)
        return
    say(f"The hook {'was removed from' if change.changed else 'is not in'} {change.settings}.", lead=True)
