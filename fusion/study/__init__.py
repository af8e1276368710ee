"""Ablations: many runs, compared with their uncertainty."""
