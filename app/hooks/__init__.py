"""What effortgate puts into a client's own settings: the hook that logs each session's end, and a verdict's pick."""
