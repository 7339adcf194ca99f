"""What `compare` is asked, and what to ask instead where that leaves nothing to compare."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from effortgate.experiments.definition import ARM, DIMENSIONS
from effortgate.gates.verdict.counting import OTHER_WORK, TAG_PREFIX, Question, Setup, place
from effortgate.gates.verdict.evidence import TASK
from effortgate.gates.verdict.task_columns import values_by_tag
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import EFFORT_LEVELS, UNKNOWN, canonical_effort, canonical_model, is_known
from effortgate.tracking.basics.rewards import REWARD_SOURCES
from effortgate.tracking.formats.tables.columns import fold
from effortgate.tracking.formats.tables.conversion import split_effort
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.sessions.arms import Arm, names_a_harness, refuse_effort_in_model
from effortgate.tracking.sessions.brief import SessionBrief

Names = str | Iterable[str] | None
"""One name, or several."""

_MOST_LISTED = 8
_MOST_ARMS = 50
"""A tag with more values than this names something else than arms."""
_LIKE_A_REWARD = re.compile(r"true|false|[01]|0?\.\d+|1\.0+", re.I)


def parse_question(
    *,
    vary: str,
    control: str | None,
    treatments: Names,
    harness: str | None,
    models: Names,
    effort: str | None,
    categories: Names,
    reward_source: str | None,
    margin: float,
    aliases: Mapping[str, str],
) -> Question:
    """Check and respell a user's arguments. `aliases` are the settings' other names for models."""
    vary = _dimension_or_tag(vary)

    def spelled(dimension: str, names: Names) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_spell(dimension, name, aliases) for name in _each(names)))

    def spelled_if_given(dimension: str, name: str | None) -> str | None:
        return None if name is None else _spell(dimension, name, aliases)

    question = Question(
        vary=vary,
        control=spelled_if_given(vary, control),
        treatments=spelled(vary, treatments),
        harness=None if vary == "harness" else spelled_if_given("harness", harness),
        models=spelled("model", models),
        effort=spelled_if_given("effort", effort),
        categories=spelled("category", categories),
        reward_source=reward_source and values.choice(reward_source, "reward source", REWARD_SOURCES),
        margin=values.finite(margin, "margin"),
        aliases=aliases,
    )
    if not 0 < question.margin < 1:
        raise InputError(f"margin {question.margin:g} must lie between 0 and 1: it is a difference in reward")
    if question.control in question.treatments:
        raise InputError(f"{quoted(question.control)} cannot be both the control and a treatment")
    if vary == "effort" and effort is not None:
        raise InputError("--effort holds the effort fixed, so it needs --vary with something else")
    return question


def as_sessions_spell_it(question: Question, sessions: Sequence[SessionBrief]) -> Question:
    """The question in the sessions' own names for its tag or its whole arms."""
    varies_model = question.vary == "model"
    named = {*question.models, *((question.control or "", *question.treatments) if varies_model else ())}
    for model in named.difference(session.model for session in sessions) if named else ():
        refuse_effort_in_model(model, varies_model)
    if question.vary == ARM:
        return _with_whole_arms(question, sessions)
    return _with_tag(question, sessions) if question.tag else question


def _with_tag(question: Question, sessions: Iterable[SessionBrief]) -> Question:
    """Case, spaces and punctuation do not matter in the varied tag's name, as in any column's."""
    spellings = {name for session in sessions for name in session.tags}
    alike = [name for name in spellings if fold(name) == fold(question.tag or "")]
    return replace(question, vary=TAG_PREFIX + alike[0]) if len(alike) == 1 else question


def _with_whole_arms(question: Question, sessions: Sequence[SessionBrief]) -> Question:
    """A column called `arm` is what varies instead, if it was named by its values or tells more sessions apart."""
    by_tag = _with_tag(replace(question, vary=TAG_PREFIX + ARM), sessions)
    tags_by_setup: dict[Setup, set[str | None]] = {}
    for session, setup, _, reason in (place(session, question) for session in sessions):
        if reason not in OTHER_WORK:
            tags_by_setup.setdefault(setup, set()).add(session.tags.get(by_tag.tag or ""))
    if any(len(tags - {None}) > 1 for tags in tags_by_setup.values()):
        return by_tag

    many_harnesses = len({setup.harness for setup in tags_by_setup} - {None}) > 1

    names = {setup: setup.name(many_harnesses) for setup in tags_by_setup}
    typed = [question.control or "", *question.treatments]
    found = {text: _whole_arm_named(text, names, question) for text in typed if text}
    if any(name is None and text in tags for text, name in found.items() for tags in tags_by_setup.values()):
        return by_tag
    control, *treatments = (found.get(text) or text for text in typed)
    if control in treatments:
        raise InputError(f"{quoted(control)} cannot be both the control and a treatment")
    return replace(
        question, control=control or None, treatments=tuple(dict.fromkeys(treatments)), many_harnesses=many_harnesses
    )


def _whole_arm_named(text: str, names: Mapping[Setup, str], question: Question) -> str | None:
    is_short = not names_a_harness(text, question.harness) or any(setup.name(False) == text for setup in names)
    harness, model, effort = Arm.parse(f"{UNKNOWN}:{text}" if is_short else text)
    alike = [setup for setup in names if setup[1:] == (canonical_model(model, question.aliases), effort)]
    found = sorted({names[setup] for setup in alike if is_short or setup.harness in (None, harness)})
    if len(found) > 1:
        raise InputError(f"{quoted(text)} ran in several harnesses; name one of {_listed(found)}")
    return found[0] if found else None


def _dimension_or_tag(vary: str) -> str:
    name = values.text(vary, "--vary")
    if name.lower() in (*DIMENSIONS, ARM):
        return name.lower()
    return TAG_PREFIX + name.removeprefix(TAG_PREFIX)


def _each(names: Names) -> Iterable[str]:
    if names is None:
        return ()
    return names if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _spell(dimension: str, name: str, aliases: Mapping[str, str]) -> str:
    text = values.text(name, dimension)
    if dimension not in DIMENSIONS:
        return text
    if dimension == "harness":
        return canonical_harness(text)
    spelling = canonical_effort(text) if dimension == "effort" else canonical_model(text, aliases)
    if spelling is None or not is_known(spelling):
        raise InputError(f"{quoted(name)} does not name one {dimension}")
    return spelling


def way_to_a_reward(sessions: Sequence[SessionBrief]) -> str:
    """For sessions of which none has a reward."""
    fitting = [name for name, found in values_by_tag(sessions).items() if all(map(_LIKE_A_REWARD.fullmatch, found))]
    if fitting:
        return f"If a column holds the reward, name it with --column reward=NAME. These could: {_listed(fitting)}."
    return (
        "For a table, --column reward=NAME names the column that holds the reward. "
        "For your own sessions, `effortgate rate` gives one, and `effortgate spend` needs none."
    )


def way_to_a_comparison(sessions: Sequence[SessionBrief], question: Question) -> str:
    if not sessions:
        return "Give `effortgate compare` a file or folder of results, or record sessions with `effortgate import`."
    if unmatched := _filter_that_matches_nothing(sessions, question):
        return unmatched
    tags = {name: found for name, found in values_by_tag(sessions).items() if 1 < len(found) <= _MOST_ARMS}
    tags.pop(TASK, None)
    if question.vary == "effort":
        if any(split_effort(model) for model in _known(sessions, "model")):
            return "Some models' names end in an effort: for a table, --split-effort compares those."
        for name, found in tags.items():
            if all(value.lower() in EFFORT_LEVELS for value in found):
                return f"{quoted(name)} holds efforts: for a table, --column {shlex.quote(f'effort={name}')} reads it."
    others = [name for name in (*DIMENSIONS, *tags) if name != question.varied]
    if differing := [name for name in others if name in tags or len(_known(sessions, name)) > 1]:
        return f"The sessions differ in {_listed(differing)}: --vary {shlex.quote(differing[0])} compares by that."
    return "--vary names what differs between the arms: effort, model, harness, or a tag or column."


def _filter_that_matches_nothing(sessions: Sequence[SessionBrief], question: Question) -> str | None:
    filters: dict[str, set[str | None]] = {
        "harness": {question.harness},
        "model": set(question.models),
        "effort": {question.effort},
        "category": set(question.categories),
    }
    for name, wanted in filters.items():
        if any(wanted) and wanted.isdisjoint(present := _known(sessions, name)):
            return f"--{name} matches no session. They have {_listed(present) or 'no known ' + name}."
    return None


def _known(sessions: Iterable[SessionBrief], field: str) -> list[str]:
    """The values of a field, the commonest first."""
    counts = Counter(getattr(session, field) for session in sessions)
    return [value for value, _ in counts.most_common() if value and is_known(value)]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
