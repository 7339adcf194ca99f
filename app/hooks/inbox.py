"""The quick half of the hook. A harness may allow it only 1.5 seconds, so it leaves a note and imports nothing slow."""

import json
import os
import select
import time
from contextlib import suppress

from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.harnesses.harness import Harness, Hook

STDIN_SECONDS = 1.0
MAX_PAYLOAD = 2**22


def accept(harness: Harness, folder: str | None, sync: bool = True) -> None:
    """Take the end of a session from standard input, and leave the logging to a detached process.

    It never raises: a hook that fails would disturb the agent. Its failures show in `doctor`.
    """
    home = None
    try:
        home = Home.find(folder)
        note = _note_of(harness, _read_payload())
        if note is None:
            return
        home.inbox.mkdir(parents=True, exist_ok=True)
        path = home.inbox / f"{time.time_ns()}-{os.getpid()}.json"
        write_atomically(path, json.dumps(note).encode())
        from effortgate.tracking.basics.processes import detach

        if not sync:
            os.environ["EFFORTGATE_SYNC"] = "off"
        detach("hook", str(home.folder), str(path))
    except Exception as error:
        if home:
            note_failure(home, error)


def _note_of(harness: Harness, payload: dict[str, object]) -> dict[str, str | None] | None:
    """What the slow half needs, or None for a session that keeps no transcript."""
    hook = harness.hook
    assert hook is not None
    named = payload.get(hook.transcript_key, "") if hook.transcript_key else _usual_file(harness, hook, payload)
    if named is None:
        return None
    if not isinstance(named, str) or not named:
        raise ValueError(f"the hook's input has no {hook.transcript_key}")
    transcript = os.path.abspath(os.path.expanduser(named))
    note = {
        "harness": harness.name,
        "transcript_path": transcript,
        "reason": str(payload.get(hook.reason_key)),
        "effort_override": os.environ.get(harness.effort_variable) if harness.effort_variable else None,
    }
    # An agent that `run` launched passes its environment on to any session that it starts itself.
    if os.environ.get("EFFORTGATE_SESSION_ID") in (None, payload.get(hook.session_key)):
        note["assignment"] = os.environ.get("EFFORTGATE_ASSIGNMENT")
        note["category"] = os.environ.get("EFFORTGATE_CATEGORY")
    else:
        _tell_run(transcript)
    return note


def _usual_file(harness: Harness, hook: Hook, payload: dict[str, object]) -> str:
    import glob

    session_id = payload.get(hook.session_key)
    if not isinstance(session_id, str) or not session_id or os.path.basename(session_id) != session_id:
        raise ValueError(f"the hook's input has no {hook.session_key}")
    expected = hook.late_transcript(session_id) if hook.late_transcript else None
    path = min(harness.usual_files(glob.escape(session_id), os.environ), default=expected)
    if path is None:
        raise ValueError(f"no transcript of {harness.title}'s session {session_id} was found")
    return str(path)


def _tell_run(transcript: str) -> None:
    """For a `run` whose agent chose its own id."""
    listing = os.environ.get("EFFORTGATE_TRANSCRIPTS", "")
    if os.path.isdir(os.path.dirname(listing)):
        with open(listing, "a", encoding="utf-8") as file:
            file.write(f"{transcript}\n")


def _read_payload() -> dict[str, object]:
    """Standard input may never be closed, so stop as soon as it holds a whole JSON value."""
    data = b""
    payload = None
    deadline = time.monotonic() + STDIN_SECONDS
    while payload is None and len(data) < MAX_PAYLOAD and _has_input_by(deadline):
        chunk = os.read(0, 65536)
        if not chunk:
            break
        data += chunk
        with suppress(ValueError):  # more is to come
            payload = json.loads(data)
    if not isinstance(payload, dict):
        raise ValueError("the hook's input was not a JSON object")
    return payload


def _has_input_by(deadline: float) -> bool:
    if os.name != "posix":
        return True
    readable, _, _ = select.select([0], [], [], max(0, deadline - time.monotonic()))
    return bool(readable)


def note_failure(home: Home, error: Exception) -> None:
    """Add a line, the time and then the message, to the file that `doctor` reads."""
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    message = " ".join(str(error).split())
    with suppress(OSError):  # nowhere is left to say it
        home.store.mkdir(parents=True, exist_ok=True)
        with home.hook_failures.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{moment} {message}\n")
