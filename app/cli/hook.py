"""`hook claude-code`, `install` and `uninstall`."""

import click

import effortgate
from effortgate.cli.options import FILE, command, example
from effortgate.cli.output import say, show_json

settings_option = click.option("--settings", type=FILE, help="By default the user's own settings.json of Claude Code.")


@click.group(epilog=example("effortgate hook install"))
def hook() -> None:
    """Log Claude Code's sessions as they end."""


@command("claude-code", """echo '{"transcript_path": "session.jsonl"}' | effortgate hook claude-code""", group=hook)
def claude_code(home: str | None, sync: bool) -> None:
    """Accept a SessionEnd event on standard input.

    It returns at once and always succeeds. Its failures show in `effortgate doctor`.
    """
    from effortgate.hooks.inbox import accept

    accept(home, sync)


@command("install", "effortgate hook install", group=hook)
@settings_option
def install(home: str | None, as_json: bool, settings: str | None) -> None:
    """Add the hook to Claude Code's settings."""
    change = effortgate.hook_install(settings=settings, home=home)
    if as_json:
        show_json(change)
        return
    say(f"The hook is {'now' if change.changed else 'already'} installed in {change.settings}.", lead=True)
    say("It logs what ran. Add each reward with `effortgate log --session-id ID --reward R`.")


@command("uninstall", "effortgate hook uninstall", group=hook)
@settings_option
def uninstall(as_json: bool, settings: str | None) -> None:
    """Remove the hook from Claude Code's settings."""
    change = effortgate.hook_uninstall(settings=settings)
    outcome = "was removed from" if change.changed else "is not in"
    show_json(change) if as_json else say(f"The hook {outcome} {change.settings}.", lead=True)
