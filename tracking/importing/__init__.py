"""Finding files, importing a batch of them, and logging one session."""
