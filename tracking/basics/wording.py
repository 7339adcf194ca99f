"""Counts, ratios, money and commands as people read them."""

import shlex


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    """A count with its noun, such as `1,200 sessions`. Give `nouns` where adding an s is wrong."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {nouns or noun + 's'}"


def times(ratio: float) -> str:
    """A ratio, such as `0.42×`."""
    if ratio < 0.0001:
        return "under 0.0001×"
    return f"{ratio:.2g}×" if ratio < 10 else f"{ratio:,.0f}×"


def dollars(amount: float) -> str:
    """Whole dollars from $100, cents from 10 cents, and two digits below that."""
    if amount >= 100:
        return f"${amount:,.0f}"
    if amount >= 0.1 or amount == 0:
        return f"${amount:.2f}"
    if 1e-9 <= amount < 1e-4:  # where `g` would turn to an exponent
        return f"${float(f'{amount:.2g}'):.10f}".rstrip("0")
    return f"${amount:.2g}"


def command_to_type(*arguments: str, home: str | None = None) -> str:
    """One of effortgate's, ready for a shell. `home` is the one that the user named, if any."""
    return shlex.join(["effortgate", *arguments, *(["--home", home] if home else [])])
