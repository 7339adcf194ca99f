"""The demo's simulated data."""
