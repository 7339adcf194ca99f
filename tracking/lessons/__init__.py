"""Reading and editing lesson files."""
