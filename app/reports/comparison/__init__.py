"""Showing a comparison: in a terminal, as a report and in a notebook."""
