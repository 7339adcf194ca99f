"""Carrying a whole record or event in a run's tags, so that a ledger can be rebuilt from MLflow alone."""

import base64
import zlib
from collections.abc import Mapping

from effortgate.tracking.mirror.runs import TAG_LIMIT

PAYLOAD = "effortgate.record"
"""Holds the JSON itself, or `parts:N` where it is compressed and split over N further tags."""
_PARTS = "parts:"


def pack(payload: bytes) -> dict[str, str]:
    """JSON as tags."""
    if len(payload) <= TAG_LIMIT:
        return {PAYLOAD: payload.decode()}
    packed = base64.b64encode(zlib.compress(payload)).decode()
    parts = [packed[start : start + TAG_LIMIT] for start in range(0, len(packed), TAG_LIMIT)]
    tags = {f"{PAYLOAD}.{index}": part for index, part in enumerate(parts)}
    tags[PAYLOAD] = f"{_PARTS}{len(parts)}"
    return tags


def unpack(tags: Mapping[str, str]) -> bytes | None:
    """The JSON that `pack` was given, or None where it is missing or its writer was cut off halfway."""
    head = tags.get(PAYLOAD)
    if not head:
        return None
    if not head.startswith(_PARTS):
        return head.encode()
    try:
        count = int(head.removeprefix(_PARTS))
        packed = "".join(tags[f"{PAYLOAD}.{index}"] for index in range(count))
        return zlib.decompress(base64.b64decode(packed))
    except (KeyError, ValueError, zlib.error):
        return None
