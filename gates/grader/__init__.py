"""Signs that the journal grader misreads."""
