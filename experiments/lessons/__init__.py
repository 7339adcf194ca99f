"""Choosing the lessons for a task."""
