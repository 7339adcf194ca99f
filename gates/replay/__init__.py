"""What a replay lets you conclude."""
