"""Metrics as summary runs hold them."""


def known_metrics(**metrics: float | None) -> dict[str, float]:
    """Those that have a value, without the last digits, in which two machines' sums may differ."""
    return {name: round(float(value), 10) for name, value in metrics.items() if value is not None}
