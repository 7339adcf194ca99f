"""The lines of a client's own settings that make advice stick, in sessions that effortgate does not launch."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from effortgate.tracking.basics.names import UNCATEGORIZED, is_known
from effortgate.tracking.basics.result import Result
from effortgate.tracking.harnesses.harness import SettingLine
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.arms import Arm

MAX_WORK_NAMED = 4


class ClientSetting(Result):
    """One line for a client's settings. Show the `instruction`, and then the `line` as code."""

    arm: str
    """The advised arm, as `harness:model@effort`."""
    instruction: str
    """Where the line goes, and whether it reaches further than the advice."""
    line: str


class AdvisedArm(NamedTuple):
    arm: Arm
    work: Sequence[str]
    """The kinds of work that the advice is for. Empty if it is for all work."""


def client_settings(vary: str, advised: Iterable[AdvisedArm]) -> list[ClientSetting]:
    """The lines for these arms, each arm once. No setting chooses a harness or a tag."""
    if vary not in ("effort", "model"):
        return []
    work_by_arm: dict[Arm, list[str]] = {}
    for arm, work in advised:
        work_by_arm.setdefault(arm, []).extend(work)

    settings = []
    for arm, work in work_by_arm.items():
        if not is_known(arm.model):
            continue
        effort = arm.effort if is_known(arm.effort) else None
        for found in harness_named(arm.harness).setting_lines(arm.model, effort, with_model=vary == "model"):
            instruction = _instruction(arm._replace(effort=effort), found, work)
            settings.append(ClientSetting(arm=arm.name, instruction=instruction, line=found.line))
    return settings


def _instruction(arm: Arm, found: SettingLine, work: Sequence[str]) -> str:
    choice = f"{arm.model} at {arm.effort} effort" if arm.effort else arm.model
    text = f"To make {harness_named(arm.harness).title} run {choice}, put this {found.where}."
    if work and set(work) != {UNCATEGORIZED}:
        models = ", on every model" if found.for_every_model else ""
        return f"{text} It holds for all work{models}, but the advice is only for {_listed(work)}."
    return f"{text} It holds for every model." if found.for_every_model else text


def _listed(work: Sequence[str]) -> str:
    named = ", ".join(work[:MAX_WORK_NAMED])
    others = len(work) - MAX_WORK_NAMED
    return f"{named} and {others:,} more" if others > 0 else named
