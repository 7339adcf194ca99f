"""The ways in which work on a task ends without saying anything about an agent."""

from effortgate.tracking.basics.errors import EffortgateError


class TaskError(EffortgateError):
    """A task cannot be prepared or graded on this machine. It is never a failed attempt."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output
        """The end of what the command at fault printed."""


class SetupError(TaskError):
    """The task's setup command failed in a folder that no agent had touched."""


class Interrupted(EffortgateError):
    """A stop was asked for while a setup or a check ran."""
