"""Whose failure it was when a Codex turn ends on an error."""

_FAILURES_OF_THE_ARM = ("context_window_exceeded", "contextwindowexceeded")


def status_of(error_info: object) -> str:
    """A finished turn's status, from the `codex_error_info` of its error, if it has one."""
    if not error_info or str(error_info).lower() in _FAILURES_OF_THE_ARM:
        return "completed"
    return "infra_failure"
