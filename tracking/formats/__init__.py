"""Files that are no harness's own transcript: tables, Harbor's results and exports."""
