"""Gathers the evidence of a live experiment, whose sessions keep coming."""
