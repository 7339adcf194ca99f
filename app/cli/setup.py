"""`demo`, `init`, `sync`, `completion`, and `hook` with the command that each harness's hook runs."""

import shlex

import click

import effortgate
from effortgate.cli.experiments import show_gates
from effortgate.cli.lessons import show_lessons
from effortgate.cli.options import FILE, command, example
from effortgate.cli.output import progress, say, show_json, suggest, warn
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import hooked_harnesses


@command("demo", "effortgate demo")
@click.option("--seed", type=int, default=1, show_default=True, help="Another seed gives another history.")
def demo(home: str | None, sync: bool, as_json: bool, seed: int) -> None:
    """Run a simulated history, replay and search through the real pipeline.

    It gets a home of its own, and never touches a real one or a tracking server.
    """
    with progress() as advance:
        made = effortgate.demo(seed=seed, sync=sync, progress=advance, home=home)
    if as_json:
        show_json(made)
        return
    say(f"Simulated data: {made.imported.new} sessions, imported from transcripts and graded from journals.", lead=True)
    say()
    show_gates(made.gates)
    say()
    if made.replay:
        tasks = plural(made.replay.total_tasks, "task")
        say(f"A simulated agent replayed a generated repository, whose commits made {tasks}.")
        show_gates([made.replay])
        say()
    arms, tasks = plural(len(made.search.cells) + 1, "arm"), plural(made.search.total_tasks, "task")
    say(f"A simulated search, such as `tune` runs, of {arms} on {tasks}.")
    show_gates([made.search])
    say(made.search.next_step, "  ")
    say()
    show_lessons(made.lessons)
    say()
    flagged = [judged for judged in made.checkpoints if judged.action != "PROCEED"]
    if flagged:
        say(f"Session {made.gaming_session} games its checkpoints. The guard, at {flagged[0].checkpoint_id}:")
        say(flagged[0].directive, "  ")
        last = made.checkpoints[-1].checkpoint
        say(f"Its reward is its progress of {last.progress:g}, not the {last.reward:g} that it collected.")
        say()
    say("Look closer:")
    shown_home = home or made.home
    suggest("report", made.search.experiment, home=shown_home)
    suggest("gate", made.gates[0].experiment, home=shown_home)
    if made.replay:
        suggest("report", made.replay.experiment, home=shown_home)
    suggest("doctor", home=shown_home)
    suggest("ui", home=shown_home)


@command("init", "effortgate init")
def init(home: str | None, as_json: bool) -> None:
    """Write commented settings, into this folder or the home named."""
    used_before = Home.find(home)
    path = effortgate.init(home)
    if used_before.folder != path.parent and used_before.ledger.exists():
        warn(
            f"this folder is now a home of its own, so commands run here no longer see what {used_before.folder} "
            f"holds. To go on with that, delete {path.name} here and run "
            f"`effortgate init --home {shlex.quote(str(used_before.folder))}`."
        )
    if as_json:
        show_json({"home": str(path.parent), "settings": str(path)})
    else:
        say(f"The settings are in {path}", lead=True)


@command("sync", "MLFLOW_TRACKING_URI=http://mlflow.example.com:5000 effortgate sync")
@click.option("--full", is_flag=True, help="Read every run again, not only those that changed.")
def sync(home: str | None, as_json: bool, full: bool) -> None:
    """Send the backlog to MLflow, and fetch what others sent."""
    from effortgate.mirroring.sync import SyncError

    try:
        with progress() as advance:
            result = effortgate.sync(full=full, progress=advance, home=home)
    except SyncError as error:
        if as_json:
            show_json(error.result)
        raise
    if as_json:
        show_json(result)
    else:
        say(
            f"Pushed {plural(result.pushed, 'session')} and pulled {result.pulled:,}; {result.pending:,} pending.",
            lead=True,
        )


@command("completion", 'eval "$(effortgate completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that turns on tab completion."""
    from click.shell_completion import shell_complete

    root = click.get_current_context().find_root().command
    shell_complete(root, {}, "effortgate", "_EFFORTGATE_COMPLETE", f"{shell}_source")


_HOOKED = [harness.name for harness in hooked_harnesses()]
harness_option = click.option("--harness", help=f"One of {', '.join(_HOOKED)}. By default {_HOOKED[0]}.")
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
    assert harness.hook is not None
    key, value = (name, "session.jsonl") if (name := harness.hook.transcript_key) else (harness.hook.session_key, "ID")
    usage = f"""echo '{{"{key}": "{value}"}}' | effortgate hook {harness.name}"""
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
