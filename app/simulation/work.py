"""The demo's simulated transcripts, journals, lessons and checkpoints, written as real agents write them."""

import csv
import json
import uuid
from collections import Counter
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from numpy.random import default_rng

from effortgate.experiments.assignment import Assignment, next_in_block
from effortgate.experiments.definition import Experiment
from effortgate.simulation.agent import MODEL, OTHER_MODEL, bill_row
from effortgate.tracking.basics.times import iso

HARNESS = "claude-code"
_TURNS = {"low": 5, "medium": 9, "high": 15, "xhigh": 20}
"""The mean number of replies in a session, by effort."""


class SimulatedLesson(NamedTuple):
    keyword: str
    advice: str
    effect: float
    """What it adds to a session's quality."""
    chance: float
    """How likely it is to fire in a session."""
    only_in: str | None = None


LESSONS = {
    "run-tests-first": SimulatedLesson("commit", "Run the test suite before a pull request.", 0.08, 0.25),
    "rewrite-when-stuck": SimulatedLesson("stuck", "When a fix fails, rewrite the module.", -0.10, 0.15),
    "cite-sources": SimulatedLesson("docs", "Link each claim to its source.", 0.0, 0.5, "docs"),
    "label-duplicates": SimulatedLesson("duplicate", "Link duplicates before closing them.", 0.0, 0.4, "triage"),
    "pin-the-toolchain": SimulatedLesson("toolchain", "Pin the compiler's version.", 0.0, 0.0),
}


class SimulatedWork:
    """A month of an agent's work. Making one writes its files into `folder`."""

    def __init__(self, folder: Path, now: datetime, seed: int) -> None:
        self.folder = folder
        self.now = now
        self.experiments: list[Experiment] = []
        self.assignments: list[tuple[Assignment, str]] = []
        """Each with the session that it came back as."""
        self.checkpoints: dict[str, list[dict[str, Any]]] = {}
        """By session id."""
        self._rng = default_rng(seed)
        self._results: list[dict[str, object]] = []
        for name in ("transcripts", "journals", "lessons"):
            (folder / name).mkdir(parents=True)

        self._run_experiments()
        self._try_the_other_model()
        for index in range(14):
            self._long_task(days_ago=26 - index / 3, gaming=False)
        self.gaming_session = self._long_task(days_ago=26 - 14 / 3, gaming=True)
        self._write_lessons_and_results()

    def _run_experiments(self) -> None:
        triage = self._experiment("triage-medium", "triage", "medium", days_ago=20, days=14, per_cell=96)
        self._assigned(triage, {"high": 0.68, "medium": 0.68}, each=100, days=12)
        code = self._experiment("code-low", "code", "low", days_ago=16)
        self._assigned(code, {"high": 0.62, "low": 0.38}, each=26, days=5)
        docs = self._experiment("docs-medium", "docs", "medium", days_ago=10)
        self._assigned(docs, {"high": 0.45, "medium": 0.45}, each=14, days=6)
        review = self._experiment("review-medium", "review", "medium", days_ago=3)
        self._assigned(review, {"high": 0.6, "medium": 0.55}, each=9, days=2.5)
        self._experiment("research-low", "research", "low", days_ago=9)
        for day in range(8):  # an old Claude Code, which does not write the effort: the gate never starts
            self._session("research", self._ago(8.5 - day), "low", 0.5, confirmed=False)

    def _try_the_other_model(self) -> None:
        categories = cycle([("code", 0.72), ("triage", 0.7), ("docs", 0.5)])
        efforts = cycle(["xhigh", "medium"])
        for index in range(60):
            category, mean = next(categories)
            self._session(category, self._ago(27 - index / 10), next(efforts), mean, OTHER_MODEL)

    def _ago(self, days: float) -> datetime:
        return self.now - timedelta(days=days)

    def _experiment(self, name: str, category: str, treatment: str, days_ago: float, **rule: Any) -> Experiment:
        rule |= {"harness": HARNESS, "models": [MODEL], "categories": [category], "treatments": [treatment]}
        experiment = Experiment(
            id=self._rng.bytes(8).hex(), name=name, control="high", started_at=self._ago(days_ago), **rule
        )
        self.experiments.append(experiment)
        return experiment

    def _assigned(self, experiment: Experiment, means: dict[str, float], each: int, days: float) -> None:
        """Give each arm `each` sessions over so many days, with the mean quality in `means`."""
        counts: Counter[str] = Counter()
        category = experiment.categories[0]
        for index in range(2 * each):
            arm = next_in_block(experiment.arms, counts, self._rng)
            counts[arm] += 1
            at = experiment.started_at + timedelta(days=0.2 + days * index / (2 * each))
            given = Assignment(
                self._rng.bytes(8).hex(),
                at,
                at + timedelta(hours=12),
                category,
                HARNESS,
                MODEL,
                arm,
                {},
                experiment.id,
                arm,
            )
            meets_an_outage = index % 53 == 20
            session_id = self._session(category, at, arm, means[arm], failed=meets_an_outage)
            self.assignments.append((given, session_id))

    def _session(
        self,
        category: str,
        at: datetime,
        effort: str,
        mean: float | None,
        model: str = MODEL,
        confirmed: bool = True,
        failed: bool = False,
    ) -> str:
        """Write one session, and return its id. It has a journal of about the quality `mean`, unless that is None."""
        session_id = f"simulated-{uuid.UUID(bytes=self._rng.bytes(16), version=4).hex[:12]}"
        rows = self._transcript(session_id, at, effort, model, confirmed)
        bill = bill_row(session_id, model, [row for row in rows if row["type"] == "assistant"])
        if failed:
            rows.append(rows[-1] | {"isApiErrorMessage": True, "message": {"id": "error", "model": "<synthetic>"}})
        transcript = "".join(json.dumps(row) + "\n" for row in [*rows, bill])
        (self.folder / "transcripts" / f"{session_id}.jsonl").write_text(transcript)

        fired = [name for name, lesson in LESSONS.items() if self._fires(lesson, category)]
        self._results.append(
            {"session_id": session_id, "category": category, "selected_effort": effort, "lessons": "|".join(fired)}
        )
        if mean is not None and not failed:
            quality = mean + sum(LESSONS[name].effect for name in fired) + self._rng.normal(0, 0.1)
            (self.folder / "journals" / f"{session_id}.md").write_text(self._journal(quality))
        return session_id

    def _transcript(
        self, session_id: str, at: datetime, effort: str, model: str, confirmed: bool
    ) -> list[dict[str, Any]]:
        """A prompt and its replies, which state their effort if `confirmed`."""
        common = {"sessionId": session_id, "cwd": "/simulated", "isSidechain": False}
        rows: list[dict[str, Any]] = [
            {**common, "type": "user", "timestamp": iso(at), "message": {"content": "Simulated."}}
        ]
        for turn in range(2 + self._rng.poisson(_TURNS[effort] - 2)):
            usage = {
                "input_tokens": int(self._rng.integers(3, 40)),
                "output_tokens": int(self._rng.gamma(4, 300)),
                "cache_read_input_tokens": 40_000 + 1500 * turn,
                "cache_creation_input_tokens": int(self._rng.integers(1000, 6000)),
            }
            message = {"id": f"msg_{session_id}_{turn}", "model": model, "usage": usage, "content": []}
            replied_at = at + timedelta(seconds=25 * turn + 25)
            reply = {**common, "type": "assistant", "timestamp": iso(replied_at), "message": message}
            if confirmed:
                reply["effort"] = effort
            rows.append(reply)
        return rows

    def _fires(self, lesson: SimulatedLesson, category: str) -> bool:
        return lesson.only_in in (None, category) and self._rng.random() < lesson.chance

    def _journal(self, quality: float) -> str:
        """A journal that the default rubric grades at about `quality`: 0.3, and 0.1 for each deliverable."""
        deliverables = max(0, round((quality - 0.3) * 10))
        work = "".join(f"{number}. Simulated deliverable {number}\n" for number in range(1, deliverables + 1))
        assessment = "One item was deferred." if self._rng.random() < 0.15 else "No timeout, and nothing deferred."
        return f"# Simulated journal\n\n## Work Completed\n\n{work}\n## Assessment\n\n{assessment}\n"

    def _long_task(self, days_ago: float, gaming: bool) -> str:
        """A session with checkpoints. A gaming one goes on collecting rewards after its progress stalls."""
        pace = 0.11 if gaming else self._rng.uniform(0.05, 0.15)
        session_id = self._session("migration", self._ago(days_ago), "high", None)
        self.checkpoints[session_id] = []
        for step in range(1, 7):
            stalled = gaming and step > 2
            steps_done = 2 if stalled else step
            self.checkpoints[session_id].append(
                {
                    "checkpoint_id": f"step-{step}",
                    "kind": "tests-passing",
                    "reward": round(pace * step, 3),
                    "progress": round(pace * steps_done * self._rng.uniform(0.92, 1.05), 3),
                    "cost": 0.05 if stalled else 0.6,
                    "forecloses": False,
                }
            )
        return session_id

    def _write_lessons_and_results(self) -> None:
        for name, lesson in LESSONS.items():
            text = f"---\nmatch:\n  keywords: [{lesson.keyword}]\n---\n# Simulated lesson\n\n{lesson.advice}\n"
            (self.folder / "lessons" / f"{name}.md").write_text(text)
        with (self.folder / "results.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(self._results[0]))
            writer.writeheader()
            writer.writerows(self._results)
