"""Logging a session when its harness says that it has ended."""
