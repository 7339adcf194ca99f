"""Judging the checkpoints of a long task."""
