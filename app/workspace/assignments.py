"""A home's assignments."""

from typing import TYPE_CHECKING

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import NotFoundError, quoted
from effortgate.workspace.opening import Workspace

if TYPE_CHECKING:
    from effortgate.experiments.assignment import Assignment


def find_assignment(workspace: Workspace, assignment_id: str) -> "Assignment":
    """The assignment with this id. Raises NotFoundError if the home has none."""
    # Imported here, so that the hook and `log` start quickly when they are given no assignment.
    from effortgate.experiments.assignment import ASSIGNMENT, Assignment

    event = workspace.ledger.events.get(ASSIGNMENT, values.text(assignment_id, "assignment"))
    if event is None:
        raise NotFoundError(
            f"there is no assignment {quoted(assignment_id)} in this home; `effortgate select` makes one. If another "
            "machine made it, run `effortgate sync` there and then here"
        )
    return Assignment.of(event)
