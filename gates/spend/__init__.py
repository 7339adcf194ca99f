"""Where the money goes, and which experiment is worth running."""
