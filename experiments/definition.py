"""An experiment's definition, which cannot change once it is started, and the events that store it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import canonical_model
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.events import Event, new_id

START = "experiment.start"
EXTEND = "experiment.extend"
STOP = "experiment.stop"
READOUT = "readout"
"""The kind of event that keeps a readout as it was first given."""
REPLAY_START = "replay.start"
REPLAY_EXTEND = "replay.extend"
REPLAY_STOP = "replay.stop"
REPLAY_VERDICT = "replay.verdict"
"""The kind of event that keeps a replay's conclusive readout as it was first given."""
DEFAULT_MARGIN = 0.10
POOLED = "all"
"""The category of a cell that pools categories."""
DIMENSIONS = ("effort", "model", "harness")
"""What can be varied besides a tag."""
ARM = "arm"
"""All three at once, which a replay and `compare` can vary."""
AUTO = "auto"
SUGGESTED_BUDGET = 100
"""The dollars in a command that is offered to the user. It shows its plan and asks before it spends any."""
MAX_ROUNDS = 100
FIRST_RULES, RULES = 1, 2
"""A replay is read by the rules that it last ran under. The first had other stakes, and averaged a task's repeats."""
Repeats = int | Literal["auto"]
_REPLAY_FIELDS = {"task_file", "tasks", "task_digests", "rules", "repeats", "seed", "timeout", "cost_limit"}
_REPLAY_FIELDS |= {"overlay", "overlay_digests"}


class Cell(NamedTuple):
    """The work that gets a verdict of its own."""

    model: str | None
    """None where the model is what varies."""
    category: str


class Experiment(Result):
    """What is compared, on which work, and by which rule."""

    id: str
    name: str
    kind: Literal["live", "replay"] = Field(default="live", exclude=True)
    """A live experiment counts daily work. A replay runs every arm on the same tasks, and has one cell."""
    harness: str | None
    """Null where the arms differ in it."""
    models: list[str]
    categories: list[str]
    """With `pool`, the categories to pool; all of them if it is empty."""
    pool: bool = False
    vary: str = "effort"
    """`effort`, `model`, `harness`, `tag:NAME`, or in a replay `arm`."""
    effort: str | None = None
    """The effort held fixed while something else varies."""
    control: str
    treatments: list[str]
    since: datetime | None = None
    """History is admitted from this time on, which makes the readout retrospective."""
    days: float = 7
    """A live gate releases this long after the window opens, if the cells are not full by then."""
    per_cell: int = 24
    """The sessions that each arm needs for a live gate's first look."""
    margin: float = DEFAULT_MARGIN
    """The loss of reward that still counts as no worse."""
    trust_hint: bool = False
    """Whether a session counts whose effort was selected but not confirmed."""
    reward_source: str | None = None
    """The only source of rewards that counts, if one was chosen."""
    assigned_only: bool = False
    """Whether only the sessions that this experiment assigned count."""
    launch_as: dict[str, str] = {}  # noqa: RUF012
    """Models as they were typed, such as `claude-sonnet-4-6[1m]`, where that is not their canonical name."""
    started_at: datetime
    extensions: list[datetime] = []  # noqa: RUF012
    stopped_at: datetime | None = None
    stored_as: dict[str, str] = Field(default_factory=dict, exclude=True)
    """The stored name of each model whose canonical name has changed since the experiment started."""

    # Only a replay has these.
    task_file: str = ""
    tasks: list[str] = []  # noqa: RUF012
    """The tasks' ids, in the order in which they count."""
    task_digests: dict[str, str] = {}  # noqa: RUF012
    """A fingerprint of each task, by which a changed one is known."""
    first_rounds: dict[str, int] = Field(default_factory=dict, exclude=True)
    """For each task that was added later, the round at whose end it joins."""
    rules: int = RULES
    repeats: Repeats = 1
    """The most rounds."""
    earlier_rounds: list[int] = Field(default_factory=list, exclude=True)
    """What that was before each time that it was raised."""
    seed: int = 0
    timeout: float = 0
    """The seconds that an attempt may take."""
    cost_limit: float | None = None
    """The dollars that an attempt may cost. Null unless every arm's client can be told so."""
    overlay: list[str] = []  # noqa: RUF012
    """The paths that each arm takes from the git ref that it names."""
    overlay_digests: dict[str, str] = {}  # noqa: RUF012
    """A fingerprint of each arm's files there, by which a ref that has moved is known."""

    @model_serializer(mode="wrap")
    def _fields_of_its_kind(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        left_out = () if self.kind == "replay" else _REPLAY_FIELDS
        return {name: value for name, value in serialize(self).items() if name not in left_out}

    @property
    def arms(self) -> list[str]:
        return [self.control, *self.treatments]

    @property
    def cells(self) -> list[Cell]:
        categories = [POOLED] if self.pool else self.categories
        if not self.models:
            return [Cell(None, category) for category in categories]
        return [Cell(model, category) for model in self.models for category in categories]

    @property
    def tag(self) -> str | None:
        """The name of the tag that varies, if one does."""
        return self.vary.removeprefix("tag:") if self.vary not in (*DIMENSIONS, ARM) else None

    @property
    def all_models(self) -> list[str]:
        """The models that it runs, whether they are its cells or its arms."""
        if self.vary == ARM:
            return list(dict.fromkeys(self.whole_arm(name).model for name in self.arms))
        return self.arms if self.vary == "model" else self.models

    def whole_arm(self, name: str) -> Arm:
        """Where whole arms vary, their names leave out a harness that they all share."""
        return Arm.parse(f"{self.harness}:{name}" if self.harness else name)

    @property
    def rounds(self) -> int:
        return MAX_ROUNDS if self.repeats == "auto" else self.repeats

    def with_repeats(self, repeats: Repeats) -> "Experiment":
        """Under today's rules, and with these many rounds if that is more."""
        raised = self.model_copy(update={"repeats": repeats, "earlier_rounds": [*self.earlier_rounds, self.rounds]})
        return (raised if raised.rounds > self.rounds else self).model_copy(update={"rules": RULES})

    @property
    def counts_from(self) -> datetime:
        return self.since or self.started_at

    def cell_of(self, model: str | None, category: str) -> Cell | None:
        """The cell that work of this model and category falls in, if any."""
        if self.models and model not in self.models:
            return None
        if self.categories and category not in self.categories:
            return None
        return Cell(model if self.models else None, POOLED if self.pool else category)

    def with_models_renamed(self, new_names: Mapping[str, str]) -> "Experiment":
        models = [new_names.get(model, model) for model in self.all_models]
        if self.vary == "model":
            return self.model_copy(update={"control": models[0], "treatments": models[1:]})
        return self.model_copy(update={"models": models})

    def as_of(self, moment: datetime) -> "Experiment":
        """Without the extensions and the stop that came later."""
        extensions = [at for at in self.extensions if at <= moment]
        stopped_at = self.stopped_at if self.stopped_at and self.stopped_at <= moment else None
        return self.model_copy(update={"extensions": extensions, "stopped_at": stopped_at})


def covers(experiment: Experiment, cell: Cell, category: str) -> bool:
    """Whether work of this category falls in this cell."""
    return experiment.cell_of(cell.model, category) == cell


def shuffled(tasks: Iterable[str], seed: int) -> list[str]:
    """A random order that depends on the seed alone, and not on the file's order or on a library's version."""
    return sorted(tasks, key=lambda task: digest([seed, task]))


def start_event(experiment: Experiment) -> Event:
    body = experiment.model_dump(mode="json", exclude={"extensions", "stopped_at"})
    kind = REPLAY_START if experiment.kind == "replay" else START
    return Event(experiment.id, kind, experiment.id, experiment.started_at, body)


def extend_event(experiment: Experiment, at: datetime) -> Event:
    """Reopens a live experiment."""
    return Event(new_id(), EXTEND, experiment.id, at, {"number": len(experiment.extensions) + 1})


def new_tasks_event(
    replay: Experiment, task_file: str, new_digests: dict[str, str], at: datetime, first_round: int = 0
) -> Event:
    """Appends tasks to a round of a replay, in a random order."""
    body = {"task_file": task_file, "tasks": shuffled(new_digests, replay.seed), "task_digests": new_digests}
    return Event(new_id(), REPLAY_EXTEND, replay.id, at, body | {"first_round": first_round})


def repeats_event(replay: Experiment, at: datetime) -> Event:
    """Stores what `with_repeats` changed."""
    return Event(new_id(), REPLAY_EXTEND, replay.id, at, {"repeats": replay.repeats})


def stop_event(experiment: Experiment, at: datetime) -> Event:
    return Event(new_id(), REPLAY_STOP if experiment.kind == "replay" else STOP, experiment.id, at, {})


def experiments_from(starts: Iterable[Event], extensions: Iterable[Event], stops: Iterable[Event]) -> list[Experiment]:
    """The experiments that these events describe, in the order of `starts`. Each kind of event comes the oldest first.

    Where two machines started one name, the first keeps it and the other is called `name~` and the start of its id.
    """
    extensions_of: dict[str, list[Event]] = {}
    for event in extensions:
        extensions_of.setdefault(event.subject, []).append(event)
    stopped: dict[str, datetime] = {}
    for event in stops:
        stopped.setdefault(event.subject, event.at)

    by_name: dict[str, Experiment] = {}
    for event in starts:
        name = event.body["name"]
        if name in by_name:
            name = f"{name}~{event.id[:6]}"
        fields = event.body | {"name": name, "stopped_at": stopped.get(event.id)}
        build = _replay if event.kind == REPLAY_START else _live
        by_name[name] = build(fields, extensions_of.get(event.id, []))
    return list(by_name.values())


def _live(fields: dict[str, Any], extensions: Sequence[Event]) -> Experiment:
    by_number: dict[int, datetime] = {}
    for event in extensions:  # two machines that extend the same readout have extended it once
        by_number.setdefault(event.body["number"], event.at)
    return _in_todays_spelling(Experiment.model_validate(fields | {"extensions": sorted(by_number.values())}))


def _replay(fields: dict[str, Any], extensions: Sequence[Event]) -> Experiment:
    if missing := {"task_file", "tasks", "task_digests", "seed", "timeout"} - fields.keys():
        raise KeyError(min(missing))  # a damaged event must not get the defaults that stand in a live experiment
    fields = {"rules": FIRST_RULES, "first_rounds": {}, "kind": "replay", **fields}
    new_tasks = [event for event in extensions if "repeats" not in event.body]
    for event in new_tasks:
        known = fields["task_digests"]
        added = [task for task in event.body["tasks"] if task not in known]
        fields["tasks"] = fields["tasks"] + added
        fields["first_rounds"] |= dict.fromkeys(added, event.body.get("first_round", 0))
        fields["task_digests"] = event.body["task_digests"] | known
        fields["task_file"] = event.body["task_file"]
    replay = Experiment.model_validate(fields | {"extensions": [event.at for event in new_tasks]})
    for event in extensions:
        if "repeats" in event.body:
            replay = replay.with_repeats(event.body["repeats"])
    return replay


def _in_todays_spelling(stored: Experiment) -> Experiment:
    """Sessions always have today's canonical names, so a definition that an earlier version stored needs them too."""
    today = {model: canonical_model(model, {}) or model for model in stored.all_models}
    changed = {old: new for old, new in today.items() if old != new}
    if not changed or len(set(today.values())) < len(today):  # two cells or arms must not become one
        return stored
    launch_as = {model: typed for model, typed in stored.launch_as.items() if model not in changed}
    launch_as |= {new: stored.launch_as.get(old, old) for old, new in changed.items()}
    stored_as = {new: old for old, new in changed.items()}
    return stored.with_models_renamed(changed).model_copy(update={"launch_as": launch_as, "stored_as": stored_as})
