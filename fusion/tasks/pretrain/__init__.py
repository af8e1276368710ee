"""Pretraining without labels: predict what was hidden of the inputs."""
