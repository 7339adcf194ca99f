"""Checksums on stored values, so that damage which leaves a valid value, such as another digit, is noticed.

What fails its check raises a `ValueError`, as a value that cannot be decoded does.
"""

from zlib import crc32

import msgspec

from effortgate.tracking.sessions.events import Event, decode_event
from effortgate.tracking.sessions.record import Record, decode_record, encode_record

_BYTES = 4
_SEED = 1
"""Not zero, or four zero bytes would pass for an empty value."""
_LAST_FIELD = b',"crc32":"%08x"}'
_LAST_FIELD_START = b',"crc32":"'
_LAST_FIELD_BYTES = len(_LAST_FIELD % 0)
_MISMATCH = "a value does not match its checksum"


def with_checksum(value: bytes) -> bytes:
    return value + crc32(value, _SEED).to_bytes(_BYTES)


def verified(stored: bytes) -> bytes:
    """The value that `with_checksum` was given."""
    value = stored[:-_BYTES]
    if crc32(value, _SEED).to_bytes(_BYTES) != stored[-_BYTES:]:
        raise ValueError(_MISMATCH)
    return value


def json_with_checksum(document: bytes) -> bytes:
    """The checksum is the object's last field, so that the whole stays JSON and travels to MLflow as one tag."""
    return document[:-1] + _LAST_FIELD % crc32(document)


def has_checksum(document: bytes) -> bool:
    return document.startswith(_LAST_FIELD_START, -_LAST_FIELD_BYTES)


def verified_json(stored: bytes) -> bytes:
    """The document that `json_with_checksum` was given."""
    document = stored[:-_LAST_FIELD_BYTES] + b"}"
    if not stored.endswith(_LAST_FIELD % crc32(document)):
        raise ValueError(_MISMATCH)
    return document


def stored_record(record: Record) -> bytes:
    return json_with_checksum(encode_record(record))


def read_record(stored: bytes) -> Record:
    return decode_record(verified_json(stored))


def stored_event(event: Event) -> bytes:
    return json_with_checksum(msgspec.json.encode(event))


def read_event(stored: bytes) -> Event:
    return decode_event(verified_json(stored))
