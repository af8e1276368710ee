"""Open a run and label new boards with it."""
