"""The lines of a client's own settings that make advice stick, in sessions that effortgate does not launch.

A setting holds for all work. So each gets one value, and work that is better served by another gets a command.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from effortgate.experiments.definition import ARM
from effortgate.gates.verdict.advice import Advice, agreed_arm, safe_for_all, still_standing
from effortgate.gates.verdict.results import ClientSetting
from effortgate.tracking.basics.names import UNCATEGORIZED, UNKNOWN, is_known
from effortgate.tracking.harnesses.harness import Harness, SettingLine
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.arms import Arm

MAX_WORK_NAMED = 4


class _Choice(NamedTuple):
    """The value of one setting, from all the advice that bears on it."""

    advice: Sequence[Advice]
    value: str | None
    """None if no arm is known to be safe for all of that work."""
    is_model_alone: bool = False
    """Whether a verdict on efforts overrules the effort of the whole arm that this chooses."""

    @property
    def is_of_model(self) -> bool:
        return self.advice[0].work.vary in ("model", ARM)

    @property
    def is_disputed(self) -> bool:
        return agreed_arm(self.advice) is None

    @property
    def arms(self) -> list[Arm]:
        if self.value is None:
            return []
        served = self.advice if self.is_disputed else [one for one in self.advice if one.arm]
        arms = list(dict.fromkeys(one.work.arm(self.value) for one in served))
        at_several_efforts = self.is_of_model and len(arms) > 1
        return [arms[0].parent] if at_several_efforts or self.is_model_alone else arms


def client_settings(advice: Sequence[Advice], about: Advice | None = None) -> list[ClientSetting]:
    """The settings for all of this advice, or just those that bear on one piece. None chooses a harness or a tag."""
    by_harness = defaultdict(list)
    for one in still_standing(advice):
        if one.work.vary == ARM:
            if one.arm and (arm := one.work.arm(one.arm)).model != UNKNOWN:
                by_harness[arm.harness].append(one)
        elif one.work.vary == "model" or (one.work.vary == "effort" and is_known(one.work.model)):
            by_harness[one.work.harness or UNKNOWN].append(one)

    settings = []
    for name, given in by_harness.items():
        harness = harness_named(name)
        choices = _choices(harness, given)
        wanted = [choice for choice in choices if about is None or about in choice.advice]
        for line in _lines(harness, choices):
            making = [choice for choice in choices if _key(line) in map(_key, _lines(harness, [choice]))]
            if any(choice in wanted for choice in making):
                instruction = _instruction(harness, making, line)
                settings.append(ClientSetting(arm=making[0].arms[0].name, instruction=instruction, line=line.line))
        for choice in wanted:
            settings += _exceptions(harness, choice)
    return settings


def _choices(harness: Harness, advice: Sequence[Advice]) -> list[_Choice]:
    """One of the model, and one of the effort: for each model, unless the harness has one effort for all."""
    efforts = [{one.work.model or "": one.arm} for one in advice if one.work.vary == "effort" and one.arm]
    is_shared = any(line.for_every_model for effort in efforts for line in harness.lines_for_settings(effort, None))
    by_setting = defaultdict(list)
    for one in advice:
        by_setting[one.work.vary, None if is_shared else one.work.model].append(one)
    choices = [_Choice(given, safe_for_all(given)) for given in by_setting.values() if any(one.arm for one in given)]
    choices = [
        choice if all(harness_named(arm.harness) is harness for arm in choice.arms) else choice._replace(value=None)
        for choice in choices
    ]
    set_efforts = [arm for choice in choices if not choice.is_of_model for arm in choice.arms]

    def is_overruled(arm: Arm) -> bool:
        return any((is_shared or other.model == arm.model) and other.effort != arm.effort for other in set_efforts)

    return [
        choice._replace(is_model_alone=choice.advice[0].work.vary == ARM and any(map(is_overruled, choice.arms)))
        for choice in choices
    ]


def _lines(harness: Harness, choices: Sequence[_Choice]) -> list[SettingLine]:
    """A verdict on efforts decides the effort. Without one, a model keeps the effort at which it was compared."""
    of_models = [arm for choice in choices if choice.is_of_model for arm in choice.arms]
    of_efforts = [arm for choice in choices if not choice.is_of_model for arm in choice.arms]
    if not of_models and not of_efforts:
        return []
    efforts = {arm.model: arm.effort for arm in of_efforts or of_models}
    return harness.lines_for_settings(efforts, of_models[0].model if of_models else None)


def _key(line: SettingLine) -> str:
    return re.split("[:=]", line.line)[0]


def _instruction(harness: Harness, choices: Sequence[_Choice], line: SettingLine) -> str:
    chosen = dict.fromkeys(arm for choice in choices for arm in choice.arms)
    arms = [arm for arm in chosen if arm.effort or not any(other.effort and other.parent == arm for other in chosen)]
    what = " and ".join(f"{arm.model} at {arm.effort} effort" if arm.effort else arm.model for arm in arms)
    if disputed := [choice for choice in choices if choice.is_disputed]:
        return (
            f"{_dispute(disputed)} To make {harness.title} run {what}, which is safe for all of that work, "
            f"put this {line.where}." + (" It holds for every model." if line.for_every_model else "")
        )
    text = f"To make {harness.title} run {what}, put this {line.where}."
    work = _work_of(one for choice in choices for one in choice.advice if one.arm)
    if work and work != [UNCATEGORIZED]:
        models = ", on every model" if line.for_every_model else ""
        return f"{text} It holds for all work{models}, but the advice is only for {_listed(work)}."
    return f"{text} It holds for every model." if line.for_every_model else text


def _dispute(choices: Sequence[_Choice]) -> str:
    advice = [one for choice in choices for one in choice.advice]
    work = _work_of(advice)
    differing = work if len(work) > 1 else list(dict.fromkeys(one.work.model or "" for one in advice))
    between = f" between {_listed(differing)}" if len(differing) > 1 else ""
    return f"The verdicts differ{between}, and a setting holds for all work."


def _exceptions(harness: Harness, choice: _Choice) -> list[ClientSetting]:
    """A command for each arm that is advised for some work, but is not the setting's value."""
    by_arm = defaultdict(list)
    for one in choice.advice:
        if one.arm and (one.arm != choice.value or choice.is_model_alone):
            by_arm[one.work.arm(one.arm or "")].append(one)
    names_model = choice.is_of_model or len({one.work.model for one in choice.advice}) > 1
    opening = "" if choice.value else f"{_dispute([choice])} None is known to be safe for all of it. "
    settings = []
    for arm, advice in by_arm.items():
        if command := harness.command_line(arm.model if names_model else None, arm.effort):
            work = _listed([name for name in _work_of(advice) if name != UNCATEGORIZED])
            what = arm.short_name if choice.is_of_model else f"{arm.effort} effort"
            scope = f"{work} alone" if work else "one session"
            instruction = f"{opening}To use {what} for {scope}, start {harness.title} like this."
            settings.append(ClientSetting(arm=arm.name, instruction=instruction, line=command))
            opening = ""
    return settings


def _work_of(advice: Iterable[Advice]) -> list[str]:
    """The kinds of work that the advice is for. Empty if it is for all work."""
    work: list[str] = []
    for one in advice:
        if one.work.replay_tasks is not None:
            work.append("tasks like those replayed")
        elif one.winner and one.winner.all_tied:
            work.append("work like these tasks")
        else:
            work += one.work.categories
    return list(dict.fromkeys(work))


def _listed(work: Sequence[str]) -> str:
    named = ", ".join(work[:MAX_WORK_NAMED])
    others = len(work) - MAX_WORK_NAMED
    return f"{named} and {others:,} more" if others > 0 else named
