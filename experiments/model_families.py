"""Names such as `sonnet`, which a client accepts but which stand for whichever version is current."""

import re
from collections.abc import Sequence

from effortgate.experiments.definition import Experiment
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.sessions.brief import SessionBrief

_FAMILIES = {"claude", "sonnet", "opus", "opusplan", "haiku", "fable", "gpt", "gemini"}
_SIZES = {"pro", "flash", "lite", "mini", "nano", "latest"}


def is_family(model: str) -> bool:
    """Whether a canonical model name lacks a version."""
    words = set(_words(model))
    return bool(words & _FAMILIES) and words <= _FAMILIES | _SIZES


def refuse_families(experiment: Experiment, sessions: Sequence[SessionBrief]) -> None:
    """Transcripts name the version that ran, so an experiment on a family would leave out every session.

    A family is allowed where `sessions` were logged or imported under that very name, since those do count.
    """
    for model in filter(is_family, experiment.all_models):
        if not any(session.model == model and session.selected_model is None for session in sessions):
            version = _latest_version(model, sessions)
            example = f", such as {version}" if version else ""
            raise InputError(
                f"{quoted(model)} names a family of models, but a session records the version that ran, so none would "
                f"count; name the version{example}, or add {quoted(model)} to [aliases] in the settings"
            )


def _latest_version(family: str, sessions: Sequence[SessionBrief]) -> str | None:
    """The member of the family that ran last."""
    wanted = set(_words(family)) - {"latest"}
    for model in dict.fromkeys(session.model for session in reversed(sessions)):
        if model and not is_family(model) and wanted <= set(_words(model)):
            return model
    return None


def _words(model: str) -> list[str]:
    return re.split(r"[-_ ]+", model.lower())
