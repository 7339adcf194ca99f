"""The docs' cron recipe, run as cron runs it: by `sh`, in the user's home folder, with a bare PATH."""

import re
from pathlib import Path

from clients.mock_api import Step
from support import journal, only_session, write

PAGE = Path(__file__).parents[2] / "docs/rewards.md"


def saved_as(name):
    return re.search(rf"file={re.escape(name)}\n(.*?)```", PAGE.read_text(), re.S)[1]


def test_the_cron_recipe_logs_a_graded_session(machine, api):
    user = Path(machine.env["HOME"])
    (user / ".local").mkdir()
    (user / ".local/bin").symlink_to(machine.folder / "bin")
    write(user / "agent/journals/earlier.md", journal(7))
    writes = Step(tool=("Write", {"file_path": str(user / "agent/journals/today.md"), "content": journal(2)}))
    script = saved_as("session.sh").replace("TASKS.md.", f"TASKS.md. {api.prompt('work', writes, Step())}")
    write(user / "agent/session.sh", script)

    command = saved_as("crontab.txt").split(maxsplit=5)[5]
    assert "%" not in command  # cron would end the command there
    done = machine.call("/bin/sh", "-c", command, cwd=user, env={"PATH": "/usr/bin:/bin"})
    assert done.returncode == 0, (user / "agent-sessions.log").read_text()
    session = only_session()
    assert (session.reward, session.reward_source, session.effort) == (0.5, "journal", api.requests[0].effort)
