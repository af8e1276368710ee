"""Recipes: what to train, as checked settings."""
