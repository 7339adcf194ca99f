"""Harbor's job folders. `trial` makes one session of a trial's result, trajectory and harness's log."""
