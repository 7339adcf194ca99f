"""The quick half of the hook. Claude Code allows it 1.5 seconds, so it leaves a note and imports nothing slow."""

import json
import os
import select
import time

from effortgate.tracking.basics.home import Home

STDIN_SECONDS = 1.0
MAX_PAYLOAD = 2**22


def accept(folder: str | None, sync: bool = True) -> None:
    """Never raises: a hook that fails would disturb the agent. Its failures show in `doctor`."""
    home = None
    try:
        home = Home.find(folder)
        payload = _read_payload()
        path = payload.get("transcript_path")
        if not isinstance(path, str) or not path:
            raise ValueError("the hook's input has no transcript_path")
        note = {
            "transcript_path": os.path.abspath(os.path.expanduser(path)),
            "reason": str(payload.get("reason")),
            "effort_override": os.environ.get("CLAUDE_CODE_EFFORT_LEVEL"),
        }
        # An agent that `run` launched passes its environment on to any session that it starts itself.
        if os.environ.get("EFFORTGATE_SESSION_ID") in (None, payload.get("session_id")):
            note |= {name: os.environ.get(f"EFFORTGATE_{name.upper()}") for name in ("assignment", "category")}
        elif os.path.isdir(os.path.dirname(listing := os.environ.get("EFFORTGATE_TRANSCRIPTS", ""))):
            with open(listing, "a", encoding="utf-8") as file:  # for a `run` whose wrapper chose its own id
                file.write(f"{note['transcript_path']}\n")
        home.inbox.mkdir(parents=True, exist_ok=True)
        partial = home.inbox / f"{time.time_ns()}-{os.getpid()}.partial"
        partial.write_text(json.dumps(note), encoding="utf-8")
        accepted = partial.replace(partial.with_suffix(".json"))
        from effortgate.tracking.basics.processes import detach

        if not sync:
            os.environ["EFFORTGATE_SYNC"] = "off"
        detach("hook", str(home.folder), str(accepted))
    except Exception as error:
        if home:
            note_failure(home, error)


def _read_payload() -> dict[str, object]:
    """Standard input may never be closed, so stop as soon as it holds a whole JSON object."""
    data, deadline = b"", time.monotonic() + STDIN_SECONDS
    while len(data) < MAX_PAYLOAD:
        if os.name == "posix" and not select.select([0], [], [], max(0, deadline - time.monotonic()))[0]:
            break
        chunk = os.read(0, 65536)
        data += chunk
        try:
            payload = json.loads(data)
        except ValueError:
            if chunk:
                continue
            break
        if isinstance(payload, dict):
            return payload
        break
    raise ValueError("the hook's input was not a JSON object")


def note_failure(home: Home, error: Exception) -> None:
    try:
        home.store.mkdir(parents=True, exist_ok=True)
        with home.hook_failures.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {' '.join(str(error).split())}\n")
    except OSError:
        pass  # nowhere is left to say it
