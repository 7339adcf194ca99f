"""Grading the journal that an agent writes."""
