"""effortgate: which model and reasoning effort is worth its cost, and do we know yet?

The names in `__all__` are the whole public interface. Each function is the command of the same name, and returns the
model that the command's `--json` shows. They are imported on first use, so that `import effortgate` takes no time.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow the hook
if TYPE_CHECKING:
    from effortgate.api.arms import arms
    from effortgate.api.demo import demo
    from effortgate.api.diagnosis import doctor, trace
    from effortgate.api.experiment import (
        StartedExperiment,
        experiment_extend,
        experiment_list,
        experiment_show,
        experiment_start,
        experiment_stop,
    )
    from effortgate.api.gate import gate
    from effortgate.api.grading import Regrade, audit, grade, regrade
    from effortgate.api.guard import Guard, guard_check, guard_report, guard_verify
    from effortgate.api.hook import hook_install, hook_uninstall
    from effortgate.api.importing import ImportResult, import_
    from effortgate.api.lessons import (
        LessonMatch,
        Suggestion,
        lessons_match,
        lessons_report,
        lessons_restore,
        lessons_review,
        lessons_suggest,
    )
    from effortgate.api.log import log
    from effortgate.api.report import report
    from effortgate.api.run import RunResult, run
    from effortgate.api.select import Selection, select
    from effortgate.api.sessions import export, init, sessions, to_dataframe
    from effortgate.api.sync import SyncResult, sync
    from effortgate.api.ui import ui
    from effortgate.experiments.definition import Experiment
    from effortgate.gates.diagnosis.doctor import Diagnosis
    from effortgate.gates.diagnosis.trace import Trace
    from effortgate.gates.grader.audit import Audit
    from effortgate.gates.guard.judging import Checkpoint, Judgement, judge
    from effortgate.gates.lessons.effects import LessonReport
    from effortgate.gates.lessons.probation import LessonDecision
    from effortgate.gates.readout.arm_table import ArmSummary
    from effortgate.gates.readout.results import CellResult, Readout
    from effortgate.tracking.basics.errors import EffortgateError, InputError, NotFoundError, StoreError
    from effortgate.tracking.scoring.journal.grading import Grade
    from effortgate.tracking.sessions.session import Session
    from effortgate.tracking.sessions.settings import GuardPolicy

_MODULES = {
    "api.arms": "arms",
    "api.demo": "demo",
    "api.experiment": "experiment_extend experiment_list experiment_show experiment_start experiment_stop "
    "StartedExperiment",
    "api.gate": "gate",
    "api.grading": "Regrade audit grade regrade",
    "api.guard": "Guard guard_check guard_report guard_verify",
    "api.hook": "hook_install hook_uninstall",
    "api.importing": "ImportResult import_",
    "api.lessons": "lessons_match lessons_report lessons_restore lessons_review lessons_suggest LessonMatch Suggestion",
    "api.log": "log",
    "api.report": "report",
    "api.run": "RunResult run",
    "api.select": "Selection select",
    "api.sessions": "export init sessions to_dataframe",
    "api.sync": "SyncResult sync",
    "api.ui": "ui",
    "api.diagnosis": "doctor trace",
    "experiments.definition": "Experiment",
    "gates.readout.arm_table": "ArmSummary",
    "gates.grader.audit": "Audit",
    "gates.diagnosis.doctor": "Diagnosis",
    "gates.guard.judging": "Checkpoint Judgement judge",
    "gates.lessons.effects": "LessonReport",
    "gates.lessons.probation": "LessonDecision",
    "gates.readout.results": "CellResult Readout",
    "gates.diagnosis.trace": "Trace",
    "tracking.basics.errors": "EffortgateError InputError NotFoundError StoreError",
    "tracking.scoring.journal.grading": "Grade",
    "tracking.sessions.session": "Session",
    "tracking.sessions.settings": "GuardPolicy",
}
__all__ = [
    "ArmSummary",
    "Audit",
    "CellResult",
    "Checkpoint",
    "Diagnosis",
    "EffortgateError",
    "Experiment",
    "Grade",
    "Guard",
    "GuardPolicy",
    "ImportResult",
    "InputError",
    "Judgement",
    "LessonDecision",
    "LessonMatch",
    "LessonReport",
    "NotFoundError",
    "Readout",
    "Regrade",
    "RunResult",
    "Selection",
    "Session",
    "StartedExperiment",
    "StoreError",
    "Suggestion",
    "SyncResult",
    "Trace",
    "arms",
    "audit",
    "demo",
    "doctor",
    "experiment_extend",
    "experiment_list",
    "experiment_show",
    "experiment_start",
    "experiment_stop",
    "export",
    "gate",
    "grade",
    "guard_check",
    "guard_report",
    "guard_verify",
    "hook_install",
    "hook_uninstall",
    "import_",
    "init",
    "judge",
    "lessons_match",
    "lessons_report",
    "lessons_restore",
    "lessons_review",
    "lessons_suggest",
    "log",
    "regrade",
    "report",
    "run",
    "select",
    "sessions",
    "sync",
    "to_dataframe",
    "trace",
    "ui",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"effortgate.{module}"), name)
        raise AttributeError(f"module 'effortgate' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
