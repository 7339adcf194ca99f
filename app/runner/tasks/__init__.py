"""Tasks from a repository: finding them, giving each attempt a fresh folder, and grading it in a clean copy."""
