"""Tables of results, one session a row."""
