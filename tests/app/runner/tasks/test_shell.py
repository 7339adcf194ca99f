import os
from pathlib import Path

import pytest

from effortgate.runner.executor import Executor
from effortgate.runner.tasks.folders import run_shell
from effortgate.runner.tasks.git import TaskError


def test_a_fault_of_our_own_is_no_failed_check():
    environment = {"PATH": os.defpath}
    assert run_shell("exit 126", Path.cwd(), environment, 60, Executor()).ending.exit_status == 126
    with pytest.raises(TaskError, match="own process"):
        run_shell("true", Path.cwd(), environment | {"PYTHONHOME": str(Path.cwd())}, 60, Executor())
