"""What a harness's hook is. The hook's quick half imports this, so it imports nothing slow."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Hook(NamedTuple):
    """A command that the harness runs when a session ends, with a JSON object on standard input.

    It is listed in a JSON file, under `hooks.<event>[].hooks[]`.
    """

    settings_file: Callable[[], Path]
    event: str = "SessionEnd"
    timeout_seconds: int = 10
    session_key: str = "session_id"
    transcript_key: str = "transcript_path"
    reason_key: str = "reason"
    idle_reasons: tuple[str, ...] = ()
    """The reasons for which a session may end before it has written anything, which is then no failure."""
    after_install: str | None = None
    """What the user must still do before the harness runs the hook."""
