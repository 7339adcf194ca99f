"""The local database of sessions and events. All of its SQL is in this package."""
