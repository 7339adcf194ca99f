"""Evaluations, as `mlflow.genai.evaluate` stores them, as rows: one for each attempt, whose inputs are its task."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import canonical_model
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.rewards import SCORER_TAG
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables.columns import TAG, TAG_PREFIX, TASK, field_alone, fold
from effortgate.tracking.formats.tables.grid import Cell, as_cell
from effortgate.tracking.formats.tables.privacy import is_prose, may_hold_a_secret
from effortgate.tracking.formats.tables.provider_errors import providers_errors
from effortgate.tracking.formats.tables.search_runs import PARENT, RUN_NAME, ancestors
from effortgate.tracking.from_mlflow import feedback
from effortgate.tracking.from_mlflow.contents import COST, SOURCE_RUN, TOKENS, Run, Trace
from effortgate.tracking.from_mlflow.feedback import Scorer, corrected_by
from effortgate.tracking.harnesses.spans import Span

Row = dict[str, Cell]
RUN, PARAMS = "run", "params"
"""The tags that name a row's run, and the parameters in which it differs from the others."""
_LONGEST_LABEL = 60
_REQUEST = "mlflow.eval.requestId"
"""The tag that all traces of one row of the data share, such as its tries after a rate limit."""
_OF_AN_ARM = ("harness", "model", "effort", "category", "selected_effort")
"""The fields that a run's parameter or tag may give. Any other, such as a cost, would be the whole run's."""


class Facts(Struct, array_like=True, gc=False):
    """All that is kept of the spans of an evaluation's trace."""

    task: str | None
    models: list[str]
    is_priced: bool
    """Whether each model that used tokens has a cost."""
    provider_failed: bool
    """Whether it, or its last step, ended in an error of the provider's. `evaluate` scores the missing answer."""

    @classmethod
    def of(cls, spans: Sequence[Span]) -> "Facts":
        inputs = next((span.get("mlflow.spanInputs") for span in spans if not span.parent_span_id), None)
        task = None if inputs is None else f"task-{digest(json.dumps(inputs, sort_keys=True))}"
        calls = [span for span in spans if span.text("mlflow.llm.model") and span.get("mlflow.chat.tokenUsage")]
        models = {span.text("mlflow.llm.model") or "" for span in calls}
        priced = {span.text("mlflow.llm.model") for span in calls if span.get("mlflow.llm.cost")}
        steps = sorted((span for span in spans if span.parent_span_id), key=lambda span: span.ended)
        last = [*(span for span in spans if not span.parent_span_id), *steps[-1:]]
        errors = providers_errors("exception", (error for span in last for error in span.exceptions))
        return cls(task, sorted(models), not priced or priced == models, bool(errors))


class Evaluated(NamedTuple):
    rows: list[Row]
    arm: str
    """What tells the runs apart, as `--vary` takes it."""
    notices: list[Notice]


def is_evaluation(run: Run) -> bool:
    return run.tags.get("mlflow.runType") == "genai_evaluate"


def run_of(trace: Trace) -> str | None:
    """The run that made a trace, or else the one that first scored it. A session's trace stays that session's."""
    is_an_agents = not trace.is_from_mlflow and "service.name" in trace.tags  # a busy store may lose its own marks
    if trace.is_of_a_run or trace.session or is_an_agents:
        return trace.metadata.get(SOURCE_RUN)
    return next((each.run_id for each in sorted(trace.feedback, key=lambda each: each.at) if each.run_id), None)


class Evaluations:
    """Making one raises InputError where the reward is ambiguous, or the runs were not scored alike."""

    def __init__(self, runs: Mapping[str, Run], traces_by_run: Mapping[str, list[Trace]], options: Options) -> None:
        self._runs, self._options = runs, options
        self._notices: list[Notice] = []
        self._names = _distinct_names([runs[run_id] for run_id in traces_by_run])
        all_traces = [trace for traces in traces_by_run.values() for trace in traces]
        name = feedback.chosen_name(all_traces, options)
        self._scorer = Scorer(name, options.reward_scale) if name else None
        asked_for = [column for pair in options.columns.items() if "reward" not in pair for column in pair]
        known = feedback.names_in(all_traces)
        self._other_feedback = {column: found for column in asked_for if (found := feedback.named(column, known))}
        self.traces_by_run = self._scored_alike(traces_by_run, name) if name else dict(traces_by_run)

    def rows(self, facts: Mapping[str, Facts]) -> Evaluated:
        params = {run_id: self._params_of(run_id) for run_id in self.traces_by_run}
        names = sorted({name for found in params.values() for name in found})
        differing = [name for name in names if len({found.get(name) for found in params.values()}) > 1]
        rows = []
        for run_id, traces in self.traces_by_run.items():
            of_run = self._cells_of_run(run_id, params[run_id], differing)
            for turns in self._attempts(traces):
                rows += self._rows_of(turns, of_run, facts)
        if missing := sum(trace.id not in facts for traces in self.traces_by_run.values() for trace in traces):
            self._warn(
                f"the spans of {plural(missing, 'trace')} cannot be read from here, so their tasks are unknown; "
                "name the MLflow server that keeps their artifacts"
            )
        if failed := len({row["session_id"] for row in rows if row.get("status") == "infra_failure"}):
            self._warn(
                f"{plural(failed, 'trace')} ended in the provider's failure, which is not held against the arm; "
                "to count those scores, pass --column status=ignore"
            )
        return Evaluated(rows, self._arm(differing), self._notices)

    def _scored_alike(self, traces_by_run: Mapping[str, list[Trace]], name: str) -> dict[str, list[Trace]]:
        """The runs that the newest version of the scorer scored."""
        versions = {run_id: self._versions(traces) for run_id, traces in traces_by_run.items()}
        scored = sorted((run_id for run_id in versions if versions[run_id]), key=lambda id: self._runs[id].start or 0)
        newest = next((versions[id] for id in reversed(scored) if versions[id] != {None}), set()) - {None}
        kept = [run_id for run_id in scored if versions[run_id] - {None} in (newest, set())]
        if left_out := sorted(self._names[run_id] for run_id in traces_by_run.keys() - kept):
            others = f"{plural(len(left_out), 'run')} had another scorer than the newest {quoted(name)}"
            others += f" ({', '.join(left_out[:5])}{', ...' if len(left_out) > 5 else ''})"
            if len(kept) < 2:
                raise InputError(f"{others}, so their scores cannot be compared; evaluate each arm with one scorer")
            self._warn(f"{others}, and {'is' if len(left_out) == 1 else 'are'} left out")
        return {run_id: traces_by_run[run_id] for run_id in kept}

    def _versions(self, traces: Iterable[Trace]) -> set[str | None]:
        assert self._scorer
        standing = (pair for trace in traces for pair in self._scorer.standing([trace]).values())
        return {corrected_by(each, trace).scorer for trace, found in standing for each in found}

    def _params_of(self, run_id: str) -> dict[str, str]:
        params = dict(self._runs[run_id].params)
        for ancestor in ancestors(run_id, lambda id: self._runs[id].tags.get(PARENT) if id in self._runs else None):
            params = (self._runs[ancestor].params if ancestor in self._runs else {}) | params
        return params

    def _cells_of_run(self, run_id: str, params: Mapping[str, str], differing: Sequence[str]) -> Row:
        cells: Row = {TAG_PREFIX + RUN: self._names[run_id]}
        if len(differing) > 1:
            cells[TAG_PREFIX + PARAMS] = ", ".join(f"{name}={_label(name, params.get(name))}" for name in differing)
        tags = {name: value for name, value in self._runs[run_id].tags.items() if not name.startswith("mlflow.")}
        for prefix, found in (("tags.", tags), ("params.", params)):
            for name, value in found.items():
                header = self._header(prefix, name)
                field = field_alone(header, self._options.columns)
                if field in _OF_AN_ARM or (name not in differing and field in (None, TAG)):
                    cells[header] = value
                elif name in differing:
                    cells[TAG_PREFIX + header] = _label(name, value)
        for name in differing:  # a run that lacks it is an arm too
            header = self._header("params.", name)
            if name not in params and field_alone(header, self._options.columns) not in _OF_AN_ARM:
                cells[TAG_PREFIX + header] = _label(name, None)
        return cells

    def _header(self, prefix: str, name: str) -> str:
        """A column goes by its bare name, unless `--column` spells it in full."""
        chosen = {fold(word) for pair in self._options.columns.items() for word in pair}
        return prefix + name if fold(prefix + name) in chosen else name

    def _attempts(self, traces: Sequence[Trace]) -> list[list[Trace]]:
        """Each row of the data is an attempt at a task, unless the scorer judges whole conversations."""
        name = self._scorer.name if self._scorer else None
        by_session = any(each.is_about_session and each.name == name for trace in traces for each in trace.feedback)
        attempts = defaultdict(list)
        for trace in sorted(traces, key=lambda trace: (trace.start, trace.id)):
            attempts[(by_session and trace.session) or trace.tags.get(_REQUEST) or trace.id].append(trace)
        return list(attempts.values())

    def _rows_of(self, turns: Sequence[Trace], of_run: Row, facts: Mapping[str, Facts]) -> list[Row]:
        """One row, and a further one with the same id for each further source of reward."""
        first, last = turns[0], turns[-1]
        row = dict(of_run)
        for name, value in first.tags.items():
            header = self._header("tags.", name)
            if not name.startswith("mlflow.") and (header != name or not _is_measured(name, self._options)):
                row[header] = value
        known = [facts[trace.id] for trace in turns if trace.id in facts]
        fields = {field_alone(header, self._options.columns) for header in row}
        models = {canonical_model(model, {}): model for each in known for model in each.models}
        if "model" not in fields and len(models) == 1:
            row["model"] = next(iter(models.values()))
        if TASK not in fields and first.id in facts:
            row[TASK] = facts[first.id].task
        row |= _spent(turns, all(each.is_priced for each in known), len(models) < 2)
        row |= {"session_id": first.id, "started_at": moment(first.start)}
        row["ended_at"] = moment(last.start + (last.duration or 0))
        for column, name in self._other_feedback.items():
            found = [each for trace in turns for each in trace.feedback if each.name == name and each.valid]
            row[column] = as_cell(max(found, key=lambda each: each.at).value) if found else None
        if self._scorer is None:
            return [row]
        standing = self._scorer.standing(turns)
        versions = {corrected_by(each, trace).scorer for trace, found in standing.values() for each in found}
        row[TAG_PREFIX + SCORER_TAG] = " ".join([self._scorer.name, *sorted(each[-8:] for each in versions if each)])
        rewards = self._scorer.rewards(standing)
        if last.id in facts and facts[last.id].provider_failed and not any(rewards.values()):
            row["status"] = "infra_failure"
        return [row | {"reward": reward, "reward_source": source} for source, reward in rewards.items()] or [row]

    def _arm(self, differing: Sequence[str]) -> str:
        fields = {name: field_alone(name, self._options.columns) for name in differing}
        others = [name for name, field in fields.items() if field not in _OF_AN_ARM]
        if others and "effort" in fields.values():
            self._warn(
                f"the runs differ in {', '.join(others)} as well as in effort; "
                f"--vary {PARAMS} takes each combination for an arm"
            )
        if len(differing) != 1:
            return PARAMS if differing else RUN
        return field if (field := fields[differing[0]]) in ("harness", "model", "effort") else differing[0]

    def _warn(self, reason: str) -> None:
        self._notices.append(Notice(reason, refused=False))


def moment(milliseconds: int | None) -> str | None:
    if milliseconds is None:
        return None
    return (datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)).isoformat()


def _is_measured(tag: str, options: Options) -> bool:
    """Whether a trace's tag is named like something that the trace itself gives, and `--column` does not ask for it."""
    field = field_alone(tag, {})
    return field not in (None, TASK, *_OF_AN_ARM) and field_alone(tag, options.columns) == field


def _spent(turns: Sequence[Trace], is_priced: bool, has_one_model: bool) -> Row:
    """The traces' own cost, and their tokens. Those of several models would all be priced as one's."""
    cells: Row = {}
    tokens = [trace.figures(TOKENS) for trace in turns]
    costs = [trace.figures(COST).get("total_cost") for trace in turns]
    is_whole = all(cost is not None or not used for cost, used in zip(costs, tokens, strict=True))
    if is_priced and is_whole and any(costs):
        cells["cost_usd"] = sum(filter(None, costs))
    if any(tokens) and (cells or has_one_model):
        total: Counter[str] = Counter()
        for used in tokens:
            total.update(used)
        read, written = total["cache_read_input_tokens"], total["cache_creation_input_tokens"]
        fresh = total["input_tokens"] - read - written  # MLflow counts the cache in
        cells["input_tokens"] = fresh if fresh >= 0 else total["input_tokens"]
        cells |= {"output_tokens": total["output_tokens"], "cache_read_tokens": read, "cache_write_tokens": written}
    return cells


def _label(name: str, value: str | None) -> str:
    """A parameter's value as the name of an arm. A whole prompt, or a secret, is known by a digest."""
    if not value:
        return "unset"
    is_private = len(value) > _LONGEST_LABEL or is_prose(name, [value]) or may_hold_a_secret(name, [value])
    return f"text-{digest(value, 8)}" if is_private else value


def _distinct_names(runs: Sequence[Run]) -> dict[str, str]:
    names = {run.id: run.tags.get(RUN_NAME) or run.id for run in runs}
    counts = Counter(names.values())
    return {run_id: name if counts[name] == 1 else f"{name}-{run_id[:8]}" for run_id, name in names.items()}
