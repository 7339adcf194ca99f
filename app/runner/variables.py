"""The `EFFORTGATE_*` variables that tell an agent, or a script, which arm to run."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from effortgate.experiments.assignment import Assignment
    from effortgate.experiments.routing.selection import Selection


def arm_variables(assignment_id: str, chosen: "Assignment | Selection", experiment: str | None) -> dict[str, str]:
    """What is not known is empty."""
    variables = {
        "EFFORTGATE_ASSIGNMENT": assignment_id,
        "EFFORTGATE_CATEGORY": chosen.category,
        "EFFORTGATE_HARNESS": chosen.harness,
        "EFFORTGATE_MODEL": chosen.model,
        "EFFORTGATE_EFFORT": chosen.effort or "",
        "EFFORTGATE_EXPERIMENT": experiment or "",
    }
    for name, value in chosen.tags.items():
        variables[tag_variable(name)] = value
    return variables


def tag_variable(tag: str) -> str:
    return "EFFORTGATE_TAG_" + re.sub(r"[^A-Z0-9]", "_", tag.upper())
