"""Running a replay: one attempt after another, within a budget, until there is a verdict."""
