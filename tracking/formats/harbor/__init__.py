"""Harbor's trials and their ATIF trajectories."""
