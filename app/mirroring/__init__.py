"""Keeping MLflow up to date with a home."""
