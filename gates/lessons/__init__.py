"""Which lessons help, and which are on probation."""
