"""The sandbox in which a replay's agents, setups and checks run."""
