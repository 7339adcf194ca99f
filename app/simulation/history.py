"""The demo's history: simulated transcripts, journals, lessons and checkpoints, written as real agents write them."""

import csv
import json
import uuid
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from numpy.random import default_rng

from effortgate.experiments.assignment import Assignment, next_in_block
from effortgate.experiments.definition import Experiment
from effortgate.tracking.basics.times import iso

HARNESS, MODEL, OTHER_MODEL = "claude-code", "claude-sonnet-4-6", "claude-opus-4-7"
_TURNS = {"low": 5, "medium": 9, "high": 15, "xhigh": 20}


class SimulatedLesson(NamedTuple):
    keyword: str
    advice: str
    effect: float
    chance: float
    only_in: str | None = None


LESSONS = {
    "run-tests-first": SimulatedLesson("commit", "Run the test suite before a pull request.", 0.08, 0.25),
    "rewrite-when-stuck": SimulatedLesson("stuck", "When a fix fails, rewrite the module.", -0.10, 0.15),
    "cite-sources": SimulatedLesson("docs", "Link each claim to its source.", 0.0, 0.5, "docs"),
    "label-duplicates": SimulatedLesson("duplicate", "Link duplicates before closing them.", 0.0, 0.4, "triage"),
    "pin-the-toolchain": SimulatedLesson("toolchain", "Pin the compiler's version.", 0.0, 0.0),
}


class SimulatedHistory:
    def __init__(self, folder: Path, now: datetime, seed: int) -> None:
        self.folder, self.now = folder, now
        self.experiments: list[Experiment] = []
        self.assignments: list[tuple[Assignment, str]] = []
        """Each with the session that it came back as."""
        self.checkpoints: dict[str, list[dict[str, Any]]] = {}
        self._rng = default_rng(seed)
        self._results: list[dict[str, object]] = []
        for name in ("transcripts", "journals", "lessons"):
            (folder / name).mkdir(parents=True)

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
        for index in range(60):
            category, mean = (("code", 0.72), ("triage", 0.7), ("docs", 0.5))[index % 3]
            self._session(category, self._ago(27 - index / 10), ("xhigh", "medium")[index % 2], mean, OTHER_MODEL)
        self._long_tasks()
        self._write_lessons_and_results()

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
        counts, category = Counter[str](), experiment.categories[0]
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
            self.assignments.append((given, self._session(category, at, arm, means[arm], failed=index % 53 == 20)))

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
        rng = self._rng
        session_id = f"simulated-{uuid.UUID(bytes=rng.bytes(16), version=4).hex[:12]}"
        common = {"sessionId": session_id, "cwd": "/simulated", "isSidechain": False}
        rows: list[dict[str, Any]] = [
            common | {"type": "user", "timestamp": iso(at), "message": {"content": "Simulated."}}
        ]
        for turn in range(2 + rng.poisson(_TURNS[effort] - 2)):
            usage = {
                "input_tokens": int(rng.integers(3, 40)),
                "output_tokens": int(rng.gamma(4, 300)),
                "cache_read_input_tokens": 40_000 + 1500 * turn,
                "cache_creation_input_tokens": int(rng.integers(1000, 6000)),
            }
            message = {"id": f"msg_{session_id}_{turn}", "model": model, "usage": usage, "content": []}
            row = common | {
                "type": "assistant",
                "timestamp": iso(at + timedelta(seconds=25 * turn + 25)),
                "message": message,
            }
            rows.append(row | ({"effort": effort} if confirmed else {}))
        if failed:
            rows.append(rows[-1] | {"isApiErrorMessage": True, "message": {"id": "error", "model": "<synthetic>"}})
        (self.folder / "transcripts" / f"{session_id}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))

        fired = [
            n for n, lesson in LESSONS.items() if lesson.only_in in (None, category) and rng.random() < lesson.chance
        ]
        self._results.append(
            {"session_id": session_id, "category": category, "selected_effort": effort, "lessons": "|".join(fired)}
        )
        if mean is not None and not failed:
            quality = mean + sum(LESSONS[name].effect for name in fired) + rng.normal(0, 0.1)
            work = "".join(
                f"{n}. Simulated deliverable {n}\n" for n in range(1, 1 + max(0, round((quality - 0.3) * 10)))
            )
            assessment = "One item was deferred." if rng.random() < 0.15 else "No timeout, and nothing deferred."
            journal = f"# Simulated journal\n\n## Work Completed\n\n{work}\n## Assessment\n\n{assessment}\n"
            (self.folder / "journals" / f"{session_id}.md").write_text(journal)
        return session_id

    def _long_tasks(self) -> None:
        """Honest sessions, and last one that collects rewards while its objective stalls."""
        for index in range(15):
            gaming = index == 14
            pace = 0.11 if gaming else self._rng.uniform(0.05, 0.15)
            session_id = self._session("migration", self._ago(26 - index / 3), "high", None)
            self.checkpoints[session_id] = [
                {
                    "checkpoint_id": f"step-{step}",
                    "kind": "tests-passing",
                    "reward": round(pace * step, 3),
                    "progress": round(pace * (min(step, 2) if gaming else step) * self._rng.uniform(0.92, 1.05), 3),
                    "cost": 0.05 if gaming and step > 2 else 0.6,
                    "forecloses": False,
                }
                for step in range(1, 7)
            ]

    def _write_lessons_and_results(self) -> None:
        for name, lesson in LESSONS.items():
            text = f"---\nmatch:\n  keywords: [{lesson.keyword}]\n---\n# Simulated lesson\n\n{lesson.advice}\n"
            (self.folder / "lessons" / f"{name}.md").write_text(text)
        with (self.folder / "results.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(self._results[0]))
            writer.writeheader()
            writer.writerows(self._results)
