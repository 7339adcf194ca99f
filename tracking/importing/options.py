"""Checking what a user says about how to read tables."""

from collections.abc import Mapping

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables.columns import FIELDS, TAG_PREFIX, usual_field
from effortgate.tracking.formats.tables.fields import supplied_value
from effortgate.tracking.harnesses.registry import canonical_harness

_SETTABLE = [field for field in FIELDS if field != "session_id"]


def reading_options(
    *,
    category: str | None = None,
    harness: str | None = None,
    columns: Mapping[str, str] | None = None,
    set_fields: Mapping[str, object] | None = None,
    reward_scale: tuple[float, float] | str | None = None,
    split_effort: bool = False,
    date_order: str | None = None,
    join: bool = False,
) -> Options:
    """The arguments of `import_` as one checked value. Raises InputError for any that cannot be used."""
    return Options(
        columns=dict(columns or {}),
        date_order=values.choice(date_order, "date order", ("dmy", "mdy")) if date_order else None,
        set_fields=dict(_setting(name, str(value)) for name, value in (set_fields or {}).items()),
        reward_scale=None if reward_scale is None else _scale(reward_scale),
        split_effort=split_effort,
        join=join,
        category=values.text(category, "category") if category else None,
        harness=canonical_harness(values.text(harness, "harness")) if harness else None,
    )


def _setting(name: str, text: str) -> tuple[str, str]:
    field = name if name.startswith(TAG_PREFIX) else usual_field(name)
    if field is None or not (field in _SETTABLE or field.startswith(TAG_PREFIX)):
        raise InputError(
            f"--set: {quoted(name)} is not one of {', '.join(_SETTABLE)}; for a tag, write {TAG_PREFIX}{name}"
        )
    try:
        _, value = supplied_value(field, text)
    except InputError as error:
        raise InputError(f"--set: {error.reason}") from None
    if value is None:
        raise InputError(f"--set: {quoted(text)} gives {field} no value")
    return field, text


def _scale(given: tuple[float, float] | str) -> tuple[float, float]:
    bounds = given.split(":") if isinstance(given, str) else given
    if not isinstance(bounds, list | tuple) or len(bounds) != 2:
        raise InputError(f"--reward-scale {quoted(given)} is not of the form LOW:HIGH, such as 1:5")
    low, high = (values.number(bound, "--reward-scale", -values.MAX_AMOUNT) for bound in bounds)
    if low >= high:
        raise InputError(f"--reward-scale: the lowest score, {low:g}, must be below the highest, {high:g}")
    return low, high
