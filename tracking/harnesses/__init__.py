"""The agent programs that effortgate knows: one class for each, and one line in the registry."""
