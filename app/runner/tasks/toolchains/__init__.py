"""What is particular to a language: the command that runs its tests, and how a work folder gets its dependencies."""
