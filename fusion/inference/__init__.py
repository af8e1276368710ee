"""Open a run and label new samples with it."""
