"""The lines of Claude Code's settings that choose an effort and a model."""

import json

from effortgate.tracking.harnesses.setting_lines import SettingLine

_WHERE = "into the object in ~/.claude/settings.json"
_SAVED_EFFORTS = ("low", "medium", "high", "xhigh")


def setting_lines(model: str, effort: str | None, with_model: bool) -> list[SettingLine]:
    lines = []
    if with_model:
        lines.append(SettingLine(_WHERE, f'"model": {json.dumps(model)}'))
    if effort in _SAVED_EFFORTS:
        lines.append(SettingLine(_WHERE, f'"modelSettings": {json.dumps({model: {"effortLevel": effort}})}'))
    elif effort == "max":  # the settings file does not take this level
        lines.append(
            SettingLine("in your shell's profile", "export CLAUDE_CODE_EFFORT_LEVEL=max", for_every_model=True)
        )
    return lines
