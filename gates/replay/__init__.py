"""Gathers the evidence of a replay, task by task."""
