"""An open home, and what the commands read from it."""
