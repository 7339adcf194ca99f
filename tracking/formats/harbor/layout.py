"""Where Harbor puts the files of a job, and which trial a file belongs to.

job/                 config.json, lock.json, result.json
  TRIAL/             config.json, lock.json, result.json
    agent/           trajectory.json, and the harness's own log under sessions/
    verifier/  artifacts/  user-agent/
    steps/STEP/      in a trial of several steps: those four folders, once for each step
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import load_document

RESULT = "result.json"
TRAJECTORY = "trajectory.json"
AGENT = "agent"
TRANSCRIPTS = "sessions"
ARTIFACTS = "artifacts"
STEPS = "steps"
OWN_FILES = (RESULT, "config.json", "lock.json")
"""What Harbor writes at the top of a job's folder, and of each trial's."""
_SUBFOLDERS = (AGENT, "verifier", ARTIFACTS, "user-agent")
_LOG_SUFFIXES = (".jsonl", ".jsonl.zst")


def is_trial_result(document: dict[str, Any]) -> bool:
    return "verifier_result" in document or ("trial_name" in document and "agent_info" in document)


def is_trajectory(document: dict[str, Any]) -> bool:
    return str(document.get("schema_version")).upper().startswith("ATIF") and "steps" in document


def is_trial(folder: Path) -> bool:
    """Any of a trial's files may be missing, as when it is still running."""
    if os.path.isfile(folder / AGENT / TRAJECTORY) or any(folder.glob(f"{STEPS}/*/{AGENT}/{TRAJECTORY}")):
        return True
    if os.path.isfile(folder / "trial.log") and os.path.isfile(folder / "config.json"):
        return True
    return is_trial_result(object_in(folder / RESULT))


def is_job(folder: Path) -> bool:
    if os.path.isfile(folder / RESULT):
        return "n_total_trials" in object_in(folder / RESULT)
    return os.path.isfile(folder / "job.log") or any(is_trial(child) for child in folder.glob("*/"))


def possible_trials(path: Path) -> Iterator[Path]:
    """The folders that would be a file's trial, going by names alone, the outermost first."""
    parts = os.path.abspath(path).split(os.sep)
    for index, name in enumerate(parts[:-1]):
        if name in _SUBFOLDERS:
            is_in_step = index > 2 and parts[index - 2] == STEPS
            above = parts[: index - 2] if is_in_step else parts[:index]
            yield Path(os.sep.join(above) + os.sep)
    if parts[-1] in OWN_FILES:
        yield Path(os.path.abspath(path)).parent


def trial_of(path: Path) -> Path | None:
    """The folder of the trial that a file lies in."""
    return next((folder for folder in possible_trials(path) if is_trial(folder)), None)


def is_record_of_a_trial(path: Path) -> bool:
    """Whether a file is a trial's result, its trajectory, or the harness's own log inside it."""
    is_log = path.name.endswith(_LOG_SUFFIXES) and TRANSCRIPTS in os.path.abspath(path).split(os.sep)
    return (is_log or path.name in (RESULT, TRAJECTORY)) and trial_of(path) is not None


def agent_folders(trial: Path) -> list[Path]:
    """Where the agent wrote: one folder, or one for each step."""
    return sorted(trial.glob(f"{STEPS}/*/{AGENT}")) or [trial / AGENT]


def transcripts(agent_folder: Path) -> tuple[list[Path], list[Path]]:
    """The files that may be a harness's own log, and the folders in which another may yet appear."""
    files: list[Path] = []
    folders: list[Path] = []
    for parent, _, names in os.walk(agent_folder / TRANSCRIPTS):
        folders.append(Path(parent))
        files += [Path(parent, name) for name in names if name.endswith(_LOG_SUFFIXES) and not name.startswith("._")]
    return sorted(files), sorted(folders)


def leading_file(trial: Path) -> Path | None:
    """The one file to import for a whole trial, or None if it has recorded nothing yet."""
    folders = agent_folders(trial)
    for file in (trial / RESULT, *(folder / TRAJECTORY for folder in folders)):
        if os.path.isfile(file):
            return file
    return next((log for folder in folders for log in transcripts(folder)[0]), None)


def object_in(path: Path) -> dict[str, Any]:
    """A file's JSON object. It is empty if the file is missing or is anything else."""
    try:
        document = load_document(path) if path.is_file() else None
    except (OSError, InputError):
        return {}
    return document if isinstance(document, dict) else {}
