"""Launching and supervising agents."""
