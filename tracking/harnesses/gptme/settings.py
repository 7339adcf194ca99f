"""The environment variables that choose gptme's effort and model."""

import shlex

from effortgate.tracking.harnesses.gptme.launch import with_provider
from effortgate.tracking.harnesses.setting_lines import SettingLine

_WHERE = "in your shell's profile"


def setting_lines(model: str, effort: str | None, with_model: bool) -> list[SettingLine]:
    lines = []
    if with_model:
        lines.append(SettingLine(_WHERE, f"export GPTME_MODEL={shlex.quote(with_provider(model))}"))
    if effort:
        lines.append(SettingLine(_WHERE, f"export GPTME_THINKING_EFFORT={shlex.quote(effort)}", for_every_model=True))
    return lines
