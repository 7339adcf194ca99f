"""The errors that effortgate raises on purpose. Each message is one line that names the cause."""

from os import PathLike


class EffortgateError(Exception):
    """The base of every error that effortgate raises on purpose."""


class InputError(EffortgateError, ValueError):
    """A value, file or setting that cannot be used. Nothing was written for it."""

    def __init__(self, reason: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        super().__init__(locate(reason, path, line))
        self.reason = reason
        self.path = path
        self.line = line


class NotFoundError(EffortgateError, LookupError):
    """A session, experiment, assignment or lesson that does not exist."""


class StoreError(EffortgateError):
    """The ledger or the MLflow store cannot be read or written."""


def locate(reason: str, path: str | PathLike[str] | None, line: int | None) -> str:
    """Put `file:line:` before a reason."""
    if path is None:
        return reason
    return f"{path}: {reason}" if line is None else f"{path}:{line}: {reason}"


def quoted(value: object) -> str:
    """Show a user's value in a message, on one short line."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
