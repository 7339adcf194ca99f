"""The checkpoints that an agent reports while `run` supervises it."""

import os
from pathlib import Path

from effortgate.tracking.basics.errors import EffortgateError
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.sessions.record import SessionKey
from effortgate.workspace.guarding import Guard, check_line
from effortgate.workspace.opening import Workspace


class CheckpointFile:
    """The agent appends JSON Lines to `path` and may read `verdicts`; or it calls `effortgate guard check` itself."""

    def __init__(self, workspace: Workspace, key: SessionKey, folder: Path, sync: bool) -> None:
        self.path = folder / "checkpoints.jsonl"
        self.verdicts = folder / "verdicts.jsonl"
        self.path.touch()
        self.verdicts.touch()
        self._workspace = workspace
        self._key = key
        self._sync = sync
        self._guard: Guard | None = None
        self._offset = 0
        self._line = 0

    def judge_new_lines(self, agent_has_ended: bool = False) -> None:
        """While the agent runs, a line without its end may still be growing."""
        if not os.path.isfile(self.path) or os.path.getsize(self.path) <= self._offset:
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n") and not agent_has_ended:
                    return
                self._offset += len(line)
                self._line += 1
                self._judge(line)

    def locked_in(self) -> bool:
        """Whether the session has reached a HALT."""
        return "LOCAL_OPTIMUM_LOCKED" in self._workspace.ledger.guard_verdicts(self._key.session_id)

    def _judge(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            harness, session_id = self._key
            self._guard = self._guard or Guard(
                session_id, harness=harness, sync=self._sync, home=self._workspace.home.folder
            )
            judged = check_line(self._guard, line, "EFFORTGATE_CHECKPOINTS", self._line)
        except EffortgateError as error:  # a bad checkpoint must not cost the session
            logger.warning("checkpoint %d was refused: %s", self._line, error)
            return
        if judged.action != "PROCEED":
            logger.warning("checkpoint %s: %s", judged.checkpoint_id, judged.directive)
        with self.verdicts.open("a", encoding="utf-8") as file:
            file.write(judged.model_dump_json() + "\n")
