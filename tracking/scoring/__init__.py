"""Where rewards come from: checks and journals."""
