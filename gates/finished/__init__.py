"""Gathers the evidence in finished results, for `compare`."""
