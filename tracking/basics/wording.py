"""Counts, ratios and money as people read them."""


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def times(ratio: float) -> str:
    if ratio < 0.0001:
        return "under 0.0001×"
    return f"{ratio:.2g}×" if ratio < 10 else f"{ratio:,.0f}×"


def dollars(amount: float) -> str:
    return f"${amount:,.0f}" if amount >= 100 else f"${amount:.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"
