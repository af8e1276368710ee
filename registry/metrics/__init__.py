"""Further scores for `train.metrics`, beyond those that every run has."""
