"""The lines of Codex's settings that choose an effort and a model."""

import json

from effortgate.tracking.harnesses.setting_lines import SettingLine

_WHERE = "at the top of ~/.codex/config.toml"  # further down it would belong to a table


def setting_lines(model: str, effort: str | None, with_model: bool) -> list[SettingLine]:
    lines = []
    if with_model:
        lines.append(SettingLine(_WHERE, f"model = {_toml_string(model)}"))
    if effort:
        lines.append(SettingLine(_WHERE, f"model_reasoning_effort = {_toml_string(effort)}", for_every_model=True))
    return lines


def _toml_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
