"""From an experiment and its sessions to a verdict."""
