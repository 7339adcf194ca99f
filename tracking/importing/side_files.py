"""Telling the files that a client keeps beside its transcripts: its settings and caches, and what its tools gave."""

import os
import re
from pathlib import Path

from effortgate.tracking.basics.json_lines import first_object
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import known_harnesses

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def client_around(path: Path, scope: str) -> Harness | None:
    """The client in whose folder a file lies. Folders above `scope`, which the user named, do not count."""
    for folder in Path(os.path.abspath(path)).parents:
        if not folder.is_relative_to(scope):
            break
        for harness in known_harnesses():
            if _is_its_home(folder, harness) or _is_a_sessions(folder, harness):
                return harness
    return None


def _is_its_home(folder: Path, harness: Harness) -> bool:
    named = (os.environ.get(name) for name in harness.folder_variables if not name.startswith("XDG_"))
    return folder.name == f".{harness.program}" or str(folder) in {os.path.abspath(path) for path in named if path}


def _is_a_sessions(folder: Path, harness: Harness) -> bool:
    """A session's folder holds its transcript, or has its id and lies beside it."""
    transcripts = [folder / name for name in harness.side_files]
    if _UUID.fullmatch(folder.name):
        transcripts.append(folder.with_suffix(".jsonl"))
    return any(path.is_file() and first_object(path, harness.recognises) for path in transcripts)
