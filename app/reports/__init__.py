"""Showing results: as a list of blocks, which is written for a terminal, as Markdown or as HTML."""
