"""`apply`: from a verdict to the client's own settings, and back."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from effortgate.experiments.definition import Experiment
from effortgate.gates.verdict.advice import advise
from effortgate.gates.verdict.applying import Tested, arm_to_apply
from effortgate.hooks.applied import KeyChange, read_note, restore_settings, write_settings
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.basics.result import Result
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.workspace.experiments import all_experiments, evaluate, find_experiment
from effortgate.workspace.opening import Workspace, open_workspace
from effortgate.workspace.replays import stored_tasks


class SettingChange(Result):
    """One key of the file. Its values are spelt as they are there, and are null where it lacks the key."""

    key: str
    before: str | None
    after: str | None


class Applied(Result):
    """What became of a client's settings."""

    summary: str
    path: Path
    changed: bool
    """Whether the file changed, or in a dry run would."""
    changes: list[SettingChange]
    warnings: list[str]
    """What keeps the settings from taking effect or being restored, and where they reach beyond the verdict."""


def apply(
    name: str, *, user: bool = False, dry_run: bool = False, undo: bool = False, home: HomeLike = None
) -> Applied:
    """Write an experiment's pick into the client's own settings, for the project in the working directory.

    It refuses a guess, a stale verdict, and an arm that another verdict in the home found worse for some work.

    Args:
        name: The experiment or replay.
        user: Write the user's own settings, which hold for all projects.
        dry_run: Say what would change, and change nothing.
        undo: Put back the values that were there before.
        home: The home to use.

    Example:
        print(effortgate.apply("cheaper", dry_run=True).changes)
    """
    project = _project_of(Path.cwd())
    if project == Path.home().resolve() and not user:
        raise InputError("this is your home folder and no project: go to a project's folder, or give --user")
    with open_workspace(home) as workspace:
        workspace.home.refuse_demo()
        experiment = find_experiment(workspace, name)
        note_path = workspace.home.store / "applied" / f"{digest([experiment.id, user or str(project)])}.json"
        if undo:
            return _undo(experiment, note_path, "with --user" if user else f"in {project}", dry_run)
        return _write(workspace, experiment, project, user, note_path, dry_run)


def _project_of(folder: Path) -> Path:
    """Clients look for a project's settings at the top of its checkout. A home folder under git is not meant."""
    below_home = takewhile(lambda top: top != Path.home().resolve(), (folder, *folder.parents))
    tops = (top for top in below_home if (top / ".git").is_file() or (top / ".git/HEAD").exists())
    return next(tops, folder)


def _write(
    workspace: Workspace, experiment: Experiment, project: Path, user: bool, note_path: Path, dry_run: bool
) -> Applied:
    experiments = all_experiments(workspace)
    all_tested = [
        Tested(one, readout, {task.repository for task in stored_tasks(one)})
        for one, readout in zip(experiments, evaluate(workspace, experiments), strict=True)
    ]
    (tested,) = [one for one in all_tested if one.experiment.id == experiment.id]
    arm = arm_to_apply(tested, all_tested, None if user else project)
    harness = harness_named(arm.harness)
    what = f"{arm.model} at {arm.effort} effort" if arm.effort else arm.model
    edit = harness.settings_for(experiment.launch_as.get(arm.model, arm.model), arm.effort, project, user)
    if edit is None:
        raise InputError(f"no setting is known that makes {arm.harness} run {what}; start it with that yourself")

    changes = write_settings(edit, note_path, dry_run)
    warnings = list(edit.cautions)
    if tested.repositories and project not in tested.repositories and not user:
        warnings.append(f"The verdict is about tasks from {min(tested.repositories)}, and not from this project.")
    work = dict.fromkeys(name for one in advise(tested.readout.cells) if one.arm for name in one.work.categories)
    if experiment.kind == "live" and work and list(work) != [UNCATEGORIZED]:
        warnings.append(f"The setting holds for all work, but the verdict is only for {', '.join(work)}.")
    verb = "is already set" if not changes else "would be set" if dry_run else "is now set"
    summary = f"{harness.title} {verb} to run {what} in {'all projects' if user else project}."
    return _applied(summary, edit.path, changes, warnings)


def _undo(experiment: Experiment, note_path: Path, scope: str, dry_run: bool) -> Applied:
    note = read_note(note_path)
    if note is None:
        raise InputError(f"{quoted(experiment.name)} has changed no settings {scope}, so there is nothing to undo")
    changes, kept = restore_settings(note, note_path, dry_run)
    warnings = [f"{'.'.join(key)} has been changed since, so it stays as it is." for key in kept]
    summary = f"What {experiment.name} changed {'would be' if dry_run else 'is'} undone{' in part' if kept else ''}."
    return _applied(summary if changes else "Nothing is left to undo.", Path(note.path), changes, warnings)


def _applied(summary: str, path: Path, changes: Sequence[KeyChange], warnings: list[str]) -> Applied:
    shown = [SettingChange(key=".".join(one.key), before=one.before, after=one.after) for one in changes]
    return Applied(summary=summary, path=path, changed=bool(changes), changes=shown, warnings=warnings)
