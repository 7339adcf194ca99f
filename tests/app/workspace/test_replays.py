from pathlib import Path

from effortgate.experiments.replay.tasks import format_tasks
from effortgate.workspace.replays import task_subjects
from replay_histories import Story
from repositories import answer_task
from support import write


def test_subjects_come_from_the_task_file_where_there_is_one():
    replay, path = Story(2).replay, Path("f")
    assert task_subjects(replay) == {}
    task = answer_task(id="t0", prompt="\nCorrect the answer\n\nIt was wrong.")
    write(path, format_tasks([task, task.model_copy(update={"id": "not-replayed"})], path))
    assert task_subjects(replay) == {"t0": "Correct the answer"}
    write(path, "no task file")
    assert task_subjects(replay) == {}
