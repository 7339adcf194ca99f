"""Fingerprints of values. Many are stored, so the way that they are made never changes."""

import hashlib

import msgspec


def digest(value: object, length: int = 16) -> str:
    """A short, stable fingerprint of anything that can be written as JSON."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:length]
