"""Anomaly detection: a heat map of differences from a template."""
