"""The table of where a reward can come from. Flags, columns, claims and precedence all follow from it."""

from msgspec import Struct


class Rewards(Struct, frozen=True, gc=False):
    """A session's reward from each source. The first that has a value is the session's reward."""

    explicit: float | None = None
    """Given by a person or a program: `log --reward`, `rate`, or a table's column."""
    human: float | None = None
    """People's feedback on its traces in MLflow."""
    check: float | None = None
    """From `--check` or `--score`, a benchmark's verifier, or a code scorer in MLflow."""
    checkpoints: float | None = None
    """The last progress that the guard saw."""
    judge: float | None = None
    """The score that a model, as an MLflow judge, gave its traces."""
    journal: float | None = None
    """The grade of the session's journal."""


REWARD_SOURCES = Rewards.__struct_fields__
REWARD_FIELDS = {source: "reward" if source == "explicit" else f"reward_{source}" for source in REWARD_SOURCES}
"""The field under which a user or a table states each source's value."""
FEEDBACK_SOURCES = ("human", "check", "judge")
"""Those that feedback in MLflow can be."""
SCORER_TAG = "mlflow_scorer"
"""The tag that says which scorer of an MLflow evaluation gave a session's reward, and which version of it."""
