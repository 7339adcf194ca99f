import os
from pathlib import Path

import pytest

from effortgate.runner.tasks.errors import TaskError
from effortgate.runner.tasks.shell import run_shell
from effortgate.tracking.basics.kept_process import Stop


def test_a_fault_of_our_own_is_no_failed_check():
    environment = {"PATH": os.defpath}
    assert run_shell("exit 126", Path.cwd(), environment, 60, Stop()).status == 126
    with pytest.raises(TaskError, match="own process"):
        run_shell("true", Path.cwd(), environment | {"PYTHONHOME": str(Path.cwd())}, 60, Stop())
