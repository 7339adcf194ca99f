"""Harbor's job folders. `trial.py` makes one session of a trial's result, trajectory and client's log."""
