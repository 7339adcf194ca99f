"""Choosing the arm for the next session."""
