"""The agents that effortgate knows: one folder for each, and one line in the registry."""
