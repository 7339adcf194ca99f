"""Replaying tasks from a repository at several arms."""
