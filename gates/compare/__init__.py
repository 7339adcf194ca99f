"""One look at finished sessions, with no experiment defined beforehand."""
