"""Readers that describe a dataset, each for one layout of files."""
