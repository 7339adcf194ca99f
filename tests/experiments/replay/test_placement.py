from effortgate.experiments.replay.history import Slot
from effortgate.experiments.replay.placement import Placement

MACHINES = ["a", "b", "c", "d"]


def test_all_arms_of_a_round_go_to_one_machine_while_it_is_there():
    placement = Placement()
    placement.note_start(Slot("t", "high"), "b")
    assert placement.machines_for(Slot("t", "low"), MACHINES) == ["b"]
    assert placement.machines_for(Slot("t", "low"), ["a", "c"]) == ["a", "c"]
    assert placement.machines_for(Slot("t", "low", repeat=1), MACHINES) == MACHINES


def test_a_task_moves_on_until_it_has_failed_on_two_machines_that_can_run_others():
    placement, slot = Placement(), Slot("t", "high")
    for machine in "bcd":
        placement.note_result(Slot("other", "high"), machine)
    placement.note_start(slot, "a")
    assert placement.note_unfit("t", "a", MACHINES) and placement.note_unfit("t", "b", MACHINES)
    assert placement.machines_for(slot, MACHINES) == ["c", "d"]
    assert not placement.note_unfit("t", "c", MACHINES)


def test_a_task_that_has_failed_everywhere_is_at_fault():
    placement = Placement()
    assert [placement.note_unfit("t", machine, ["a", "b"]) for machine in "ab"] == [True, False]
